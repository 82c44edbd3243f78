"""`optimus-hf train`."""

import logging
import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from transformers import set_seed

from ..checks import check_integer
from ..data.collator import all_texts, some_texts
from ..evaluation.estimates import finite
from ..latent.interpolation import interpolate
from ..saving.folders import Overwrite, check_folder
from ..saving.parts import VAE
from ..space import LatentSpace
from ..training.arguments import VAETrainingArguments
from ..training.last_checkpoint import last_whole_checkpoint
from ..training.monitor import kept_step
from ..training.record import training_figures
from ..training.trainer import VAETrainer
from .checkpoints import ReplaceCheckpoints, find_checkpoints
from .destinations import check_model_folder
from .options import flag_of
from .result import Result
from .train_inputs import PATH_ENDS, FormFiles, SentenceFiles, StreamedFiles, open_model
from .train_options import (
    add_arguments,
    chosen_architecture,
    chosen_recipe,
    given_training_flags,
    keep_saved_design,
    keeps_checkpoints,
    step_size,
    training_arguments,
)

__all__ = ["add_arguments", "run"]

logger = logging.getLogger(__name__)

BUILT_IN_STEPS = {"optimus": 150, "lstm": 600}
_SUMMARY = (
    "nll",
    "kl",
    "beta",
    "eval_loss",
    "eval_kl",
    "eval_bleu",
    "eval_bleu_without_wording",
    "eval_conversion_accuracy",
)


def run(args: Namespace) -> Result | None:
    architecture = chosen_architecture(args)
    recipe = chosen_recipe(args, architecture)
    sentences = StreamedFiles if args.streaming else SentenceFiles
    files = FormFiles(args, recipe) if architecture == "cvae" else sentences(args)
    if args.file is None:
        recipe.training["max_steps"] = BUILT_IN_STEPS[architecture]
    arguments = training_arguments(args, recipe, architecture, files.size)
    folder = Path(arguments.output_dir)
    if args.resume:
        found = arguments.resume_from_checkpoint = last_whole_checkpoint(arguments)
    replacement = ReplaceCheckpoints(_check_destination(folder, args, arguments.resume_from_checkpoint))
    if args.resume:
        logger.info(
            f"Resuming from {found}." if found else f"{folder} has no whole checkpoint, so the run starts anew."
        )

    if arguments.resume_from_checkpoint and architecture == "optimus":
        keep_saved_design(recipe, args, Path(arguments.resume_from_checkpoint))

    set_seed(arguments.seed)
    model, processor = open_model(args, architecture, recipe, arguments, files)
    if args.max_length is not None:
        check_integer("--max-length", args.max_length, 3, processor.max_length)
    dataset, held_out = files.datasets(processor)
    _announce(None if args.streaming else len(dataset), files.unit, args, arguments, model.config)
    try:
        trainer = VAETrainer(model, arguments, train_dataset=dataset, eval_dataset=held_out, processing_class=processor)
    except RuntimeError as error:  # how transformers reports a logger that is not installed
        raise ValueError(str(error).strip()) from error
    space = LatentSpace(model, processor, quiet=True)
    probe = some_texts(dataset, 32, 0) if args.streaming else all_texts(dataset[:: math.ceil(len(dataset) / 32)])
    if not probe:
        raise ValueError(f"Every row of {args.file} is too long. Run `optimus-hf split` on it.")
    loss_before = _token_loss(space, probe)

    trainer.add_callback(replacement)
    metrics = trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint).metrics
    if trainer._runs_on_text:
        _check_outcome(loss_before, _token_loss(space, probe), len(processor.tokenizer))
    metrics = {"steps": trainer.state.global_step, **metrics, **training_figures(arguments, trainer.state)}
    if arguments.load_best_model_at_end:
        metrics["best_step"] = kept_step(arguments, trainer.state)
    model.config.training_run["data"] = "the built-in grammar" if args.file is None else Path(args.file).name
    if held_out is not None:
        metrics.update({name: finite(value) for name, value in trainer.evaluate().items()})
    spent = replacement.stale if keeps_checkpoints(args) or not arguments.should_save else find_checkpoints(folder)
    trainer._save_in(str(folder), overwrite=Overwrite(spent, same_model=not args.overwrite))
    if not arguments.should_save:
        return None
    if arguments.push_to_hub:
        _push(trainer, folder)

    lines = [f"Saved {folder} after {metrics['steps']:,} steps."]
    if "best_step" in metrics:
        lines[0] += f" It holds step {metrics['best_step']:,}, the best by {arguments.metric_for_best_model}."
    if terms := [f"{name} {metrics[name]:.3g}" for name in _SUMMARY if metrics.get(name) is not None]:
        lines[0] += f" It ended at {', '.join(terms)} (losses and KL in nats per sentence)."
    if metrics.get("collapsed"):
        lines.append("The model is collapsed: its decoder ignores the latent. The warning above says what to change.")
    if args.file is None and trainer._runs_on_text:
        start, end = space._without_wording(space.encode(PATH_ENDS))  # a wording would hide what the run learned
        path = space.decode(interpolate(start, end, steps=61))
        metrics["interpolation"] = _where_it_changes(path)
        lines += [f'From "{PATH_ENDS[0]}" to "{PATH_ENDS[1]}":', *Result.of_sentences(metrics["interpolation"]).lines]
    return Result(metrics, lines)


def _where_it_changes(path: list[str]) -> list[str]:
    """Seven even steps over the part of `path` that changes. A short run's path changes only near its middle."""
    changes = [place for place in range(1, len(path)) if path[place] != path[place - 1]] or [1]
    start, end = changes[0] - 1, changes[-1]
    return [path[round(start + step * (end - start) / 6)] for step in range(7)]


def _push(trainer: Any, folder: Path) -> None:
    try:
        url = trainer._push_saved_model("End of training")
    except OSError as error:
        raise OSError(f"The model is saved in {folder}, but it was not pushed. {error}") from error
    logger.info(f"Pushed {trainer.hub_model_id}: {url}")


def _check_destination(folder: Path, args: Namespace, resume: str | None) -> list[Path]:
    """Returns the checkpoints of an earlier run, which --overwrite lets this one replace."""
    if resume and not Path(resume, "trainer_state.json").is_file():
        raise ValueError(f"{resume} is not a checkpoint. Pass a checkpoint-N folder of the run to resume.")
    check_folder(folder, VAE)
    checkpoints = find_checkpoints(folder)
    if resume and Path(resume).resolve().parent == folder.resolve():
        return []
    check_model_folder(folder, args.overwrite, ", continue with --resume" if checkpoints and not args.resume else "")
    if args.model and Path(args.model).resolve() in map(Path.resolve, checkpoints):
        raise ValueError(f"--overwrite would delete {args.model}, which this run starts from. Choose another folder.")
    return checkpoints


def _announce(sentences: int | None, unit: str, args: Namespace, arguments: VAETrainingArguments, config: Any) -> None:
    objective = (
        f": {arguments.beta_schedule} beta up to {arguments.beta_max:g}, KL threshold {arguments.kl_threshold:g}"
    )
    has_kl = config._has_kl
    amount = "a stream of" if sentences is None else f"{sentences:,}"
    processes = f" on {arguments.world_size} processes" * (arguments.world_size > 1)
    logger.info(f"Training on {amount} {unit}{processes} with the {args.recipe} recipe{objective if has_kl else ''}.")
    if not has_kl and (idle := [name for name in given_training_flags(args) if name.startswith(("beta_", "kl_"))]):
        logger.warning(f"This model has no KL term, so these have no effect: {', '.join(map(flag_of, idle))}.")
    if 0 < (seen := arguments.max_steps * step_size(arguments)) < (sentences or 0):
        logger.info(
            f"{arguments.max_steps:,} steps read {seen:,} of them, chosen at random. "
            "For a better model, pass --num-train-epochs 1 or more."
        )


def _token_loss(space: LatentSpace, sentences: list[str]) -> float:
    """The reconstruction loss from the learned part's mean, in nats per token."""
    latents = space._without_wording(space.encode(sentences))
    return -space._score(sentences, latents).sum().item() / sum(space.processor.count_tokens(sentences))


def _check_outcome(before: float, after: float, vocabulary: int) -> None:
    """A run can be ruined without any number becoming infinite."""
    if after <= 1.25 * before:
        return
    change = f"the loss on training sentences rose from {before:.3g} to {after:.3g} nats a token"
    remedy = "Lower --learning-rate and --new-weights-learning-rate"
    if not after <= math.log(vocabulary):
        raise FloatingPointError(f"Training diverged: {change}, worse than guessing. No model was saved. {remedy}.")
    logger.warning(f"Reconstruction got worse: {change}. {remedy}, or --beta-max.")
