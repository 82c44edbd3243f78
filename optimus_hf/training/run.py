"""`train`: from a file to a saved model."""

import logging
import math
import os
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from transformers import set_seed

from ..checks import check_choice, check_flag, check_integer
from ..cpu.heap import small_kernel_caches
from ..data.collator import all_inputs, some_rows
from ..data.inputs import FILE_OPTIONS, Reader
from ..evaluation.estimates import finite
from ..latent.interpolation import interpolate
from ..models.architecture import ARCHITECTURES, Architecture, flag_of, get_recipe
from ..models.inputs import Inputs
from ..models.loading import architecture_of, load_pretrained
from ..saving.folders import Overwrite
from ..saving.sources import locate, read_settings
from ..space import LatentSpace
from .arguments import VAETrainingArguments
from .checkpoints import ReplaceCheckpoints, checkpoints_to_replace, find_checkpoints, last_whole_checkpoint
from .corpus import PATH_ENDS, Files, Forms, Sentences, Stream
from .monitor import kept_step
from .record import training_figures
from .trainer import VAETrainer

logger = logging.getLogger(__name__)

_ASK_FOR_CHECKPOINTS = {"save_steps", "save_strategy", "save_total_limit", "resume_from_checkpoint"}


class TrainingRun(NamedTuple):
    space: LatentSpace
    metrics: dict[str, Any]
    args: VAETrainingArguments


@small_kernel_caches()  # the model runs once before the trainer does
def train(
    file: str | os.PathLike[str] | None = None,
    *,
    output_dir: str | os.PathLike[str],
    architecture: str | None = None,
    recipe: str = "fast",
    model: str | os.PathLike[str] | None = None,
    eval_file: str | os.PathLike[str] | None = None,
    eval_split: str | None = None,
    max_length: int | None = None,
    pairs: str | None = None,
    drop_long: bool = False,
    streaming: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> TrainingRun:
    """Train on a file, a folder or a Hub dataset, and save. This is `optimus-hf train`, and the keywords are its flags.

    `options` are the fields of `VAETrainingArguments`, a new model's settings and the reader's options. It returns the
    model's `space`, the `metrics` that `--json` prints, and the run's `args`. Bad input raises a `ValueError`, and a
    run that diverges a `FloatingPointError`.
    """
    switches = {"drop_long": drop_long, "streaming": streaming, "overwrite": overwrite, "resume": resume}
    for name, value in switches.items():
        check_flag(name, value)
    if not isinstance(file, str | os.PathLike | None) or not isinstance(eval_file, str | os.PathLike | None):
        raise ValueError("file and eval_file are paths or Hub ids. To train on sentences in memory, use VAETrainer.")
    options = {name: _text_if_path(value) for name, value in (options | {"output_dir": output_dir}).items()}
    reader = Reader(**{name: options.pop(name) for name in FILE_OPTIONS if name in options})
    given = {each.name: options.pop(each.name) for each in fields(VAETrainingArguments) if each.name in options}
    design = {name: value for name, value in options.items() if value is not None}
    kind = _choose_architecture(architecture, model, design, pairs)
    chosen = get_recipe(recipe, kind.name)
    kind.choose(chosen, design)

    files = Files(_text_if_path(file), reader, _text_if_path(eval_file), eval_split, max_length, drop_long)
    if kind.reads_forms:
        known = design if model is None else read_settings(locate(model))
        corpus: Any = Forms(files, streaming, known.get("conditions"), pairs or chosen.pairs)
        chosen.processor["conditions"] = corpus.table.conditions
    else:
        corpus = Stream(files) if streaming else Sentences(files)
    if file is None:
        chosen.training["max_steps"] = kind.built_in_steps
    args = _arguments(chosen.training, given, resume, corpus.size, kind.most_epochs)
    if args.eval_strategy != "no" and eval_file is None:
        raise ValueError("--eval-strategy needs held-out sentences. Pass them with --eval-file.")
    folder = Path(args.output_dir)
    if resume:
        args.resume_from_checkpoint = last_whole_checkpoint(args)
    checkpoint = args.resume_from_checkpoint
    replacement = ReplaceCheckpoints(checkpoints_to_replace(folder, checkpoint, model, overwrite, resume))
    if resume:
        anew = f"{folder} has no whole checkpoint, so the run starts anew."
        logger.info(f"Resuming from {checkpoint}." if checkpoint else anew)
    if checkpoint and model is None:
        kind.resume(chosen, design, kind.model_class.config_class.from_pretrained(checkpoint))

    set_seed(args.seed)
    vae, processor = kind.build(chosen, corpus.texts(args), args) if model is None else load_pretrained(model, "cpu")
    if max_length is not None:
        check_integer("--max-length", max_length, 3, processor.max_length)
    dataset, held_out = corpus.datasets(processor, args)
    _announce(None if streaming else len(dataset), corpus.unit, recipe, args, given, vae.config._has_kl)
    try:
        trainer = VAETrainer(vae, args, train_dataset=dataset, eval_dataset=held_out, processing_class=processor)
    except RuntimeError as error:  # how transformers reports a logger that is not installed
        raise ValueError(str(error).strip()) from error
    trainer.add_callback(replacement)
    space = LatentSpace(vae, processor, quiet=True)
    if not (probe := all_inputs(some_rows(dataset, 32, 0), processor)):
        raise ValueError(f"Every row of {file} is too long. Run `optimus-hf split` on it.")
    metrics = _fit(trainer, space, probe)
    vae.config.training_run["data"] = "the built-in grammar" if file is None else Path(file).name
    if held_out is not None:
        metrics |= {name: finite(value) for name, value in trainer.evaluate().items()}

    # Checkpoints that nobody asked for serve only to resume the run. With `resume`, they show that it is finished.
    keeps = resume or _ASK_FOR_CHECKPOINTS & given.keys() or not args.should_save
    spent = replacement.stale if keeps else find_checkpoints(folder)
    trainer._save_in(str(folder), overwrite=Overwrite(spent, same_model=not overwrite))
    if args.should_save and args.push_to_hub:
        try:
            url = trainer._push_saved_model("End of training")
        except OSError as error:
            raise OSError(f"The model is saved in {folder}, but it was not pushed. {error}") from error
        logger.info(f"Pushed {trainer.hub_model_id}: {url}")
    if args.should_save and file is None and trainer._runs_on_text:
        start, end = space._run.blank(space.encode(PATH_ENDS))  # a wording would hide what the run learned
        metrics["interpolation"] = _where_it_changes(space.decode(interpolate(start, end, steps=61)))
    return TrainingRun(space, metrics, args)


def _text_if_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _choose_architecture(name: str | None, model: Any, design: dict[str, Any], pairs: str | None) -> Architecture:
    """It also refuses the settings that would have no effect."""
    owners = {each: [key for key, kind in ARCHITECTURES.items() if each in kind.settings()] for each in design}
    if unknown := [each for each in design if not owners[each]]:
        raise ValueError(f"Unknown option {unknown[0]!r}. `optimus-hf train --help` lists them.")
    if model is not None and design:
        flag = flag_of(next(iter(design)))
        raise ValueError(f"{flag} describes a new model, and --model continues a trained one. Leave out one of them.")
    found = (name or "optimus") if model is None else architecture_of(model).name
    check_choice("architecture", found, ARCHITECTURES)
    if name not in (None, found):
        raise ValueError(f"The architecture of {model} is {found}. Leave out --architecture or --model.")
    if pairs is not None:
        owners["pairs"] = [key for key, kind in ARCHITECTURES.items() if kind.reads_forms]
    for setting, names in owners.items():
        if found not in names:
            raise ValueError(f"{flag_of(setting)} applies to --architecture {' or '.join(names)}, not {found}.")
    return ARCHITECTURES[found]


def _arguments(recipe: dict[str, Any], given: dict[str, Any], resume: bool, size: int | None, epochs: int) -> Any:
    """The recipe's training arguments with the user's on top, for at most `epochs` over `size` rows or a stream."""
    if resume and "resume_from_checkpoint" in given:
        raise ValueError("--resume finds the checkpoint by itself. Leave out it or --resume-from-checkpoint.")
    if size is None and (given.get("max_steps", -1) < 0 or "num_train_epochs" in given):
        raise ValueError("A stream's length is not known. Pass --max-steps, and leave out --num-train-epochs.")
    if not given["output_dir"]:
        raise ValueError("--output-dir is empty. Name a folder to save the model in.")
    defaults = {"logging_steps": 25, "save_total_limit": None if _ASK_FOR_CHECKPOINTS & given.keys() else 1, **recipe}
    defaults["hub_strategy"] = "end"  # checkpoints that the user did not ask for stay here
    if "num_train_epochs" in given:
        defaults.pop("max_steps", None)
    if given.get("beta_schedule") == "learned":
        defaults.pop("beta_max", None)  # as a ceiling, the recipe's small value would put most targets out of reach
    args = VAETrainingArguments(**defaults | given)
    if size is not None and "max_steps" in defaults and "max_steps" not in given:
        args.max_steps = min(args.max_steps, epochs * math.ceil(size / _step_size(args)))
    return args


def _step_size(args: VAETrainingArguments) -> int:
    return args.train_batch_size * args.gradient_accumulation_steps * args.world_size


def _announce(size: int | None, unit: str, recipe: str, args: Any, given: dict[str, Any], has_kl: bool) -> None:
    objective = f": {args.beta_schedule} beta up to {args.beta_max:g}, KL threshold {args.kl_threshold:g}" * has_kl
    amount = "a stream of" if size is None else f"{size:,}"
    processes = f" on {args.world_size} processes" * (args.world_size > 1)
    logger.info(f"Training on {amount} {unit}{processes} with the {recipe} recipe{objective}.")
    logger.info("In the logs, nll is the reconstruction loss, and any eval_nll the importance-weighted -log p(x).")
    if not has_kl and (idle := [flag_of(name) for name in given if name.startswith(("beta_", "kl_"))]):
        logger.warning(f"This model has no KL term, so these have no effect: {', '.join(idle)}.")
    if 0 < (seen := args.max_steps * _step_size(args)) < (size or 0):
        remedy = "For a better model, pass --num-train-epochs 1 or more."
        logger.info(f"{args.max_steps:,} steps read {seen:,} of them, chosen at random. {remedy}")


def _fit(trainer: VAETrainer, space: LatentSpace, probe: Inputs) -> dict[str, Any]:
    """Train, and compare the loss on `probe` before and after: a run can be ruined with every number finite."""

    def token_loss() -> float:
        run = space._run
        scores = run.score(probe, run.blank(run.posterior(probe).mean))
        return -scores.sum().item() / sum(space.processor.count_tokens(probe.texts))

    args, before = trainer.args, token_loss()
    metrics = trainer.train(resume_from_checkpoint=args.resume_from_checkpoint).metrics
    if trainer._runs_on_text and not (after := token_loss()) <= 1.25 * before:
        change = f"the loss on training sentences rose from {before:.3g} to {after:.3g} nats a token"
        remedy = "Lower --learning-rate and --new-weights-learning-rate"
        if not after <= math.log(len(space.processor.tokenizer)):
            raise FloatingPointError(f"Training diverged: {change}, worse than guessing. No model was saved. {remedy}.")
        logger.warning(f"Reconstruction got worse: {change}. {remedy}, or --beta-max.")
    best = {"best_step": kept_step(args, trainer.state)} if args.load_best_model_at_end else {}
    return {"steps": trainer.state.global_step, **metrics, **training_figures(args, trainer.state), **best}


def _where_it_changes(path: list[str]) -> list[str]:
    """Seven even steps over the part of `path` that changes. A short run's path changes only near its middle."""
    changes = [place for place in range(1, len(path)) if path[place] != path[place - 1]] or [1]
    start, end = changes[0] - 1, changes[-1]
    return [path[round(start + step * (end - start) / 6)] for step in range(7)]
