"""What the paper's experiments share: flags on top of the paper recipe, a run that resumes, and a file of results."""

import json
import os
import random
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from transformers import HfArgumentParser, set_seed

from optimus_hf import (
    LatentSpace,
    OptimusForVAE,
    OptimusProcessor,
    VAETrainer,
    VAETrainingArguments,
    evaluate_vae,
    get_recipe,
    load_sentences,
)

RECIPE = get_recipe("paper")
# Beside those that a model records of its own run.
RECORDED = (
    *("warmup_steps", "beta_cycles", "beta_zero_ratio", "beta_ramp_ratio"),
    *("length_weighted_loss", "sample_posterior"),
)


def flag(default: Any, description: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": description, **metadata})


@dataclass
class Experiment:
    train_file: str = field(metadata={"help": "Sentences, in any format that the commands read."})
    test_file: str = field(metadata={"help": "Held-out sentences. While you choose settings, give validation ones."})
    text_column: str | None = flag(None, "The column of sentences, where it is not clear.")
    test_sentences: int | None = flag(None, "Score only this many, drawn at random.")
    model: str | None = flag(None, "A VAE to go on training, such as a pretrained one. It keeps its own design.")
    encoder: str = flag(RECIPE.encoder, "The pretrained encoder.")
    decoder: str = flag(RECIPE.decoder, "The pretrained decoder.")
    latent_size: int = flag(32, "The length of a latent vector.")
    injection: str = flag("both", "How the decoder reads z.", choices=("both", "memory", "embedding", "none"))
    encoder_layers: int | None = flag(None, "Train only this many of the encoder's top layers, which is quicker.")
    design: str = flag("{}", "More arguments of from_encoder_decoder_pretrained, as a JSON object.")
    study: str = flag("", "The table that the run belongs to.")
    name: str | None = flag(None, "Its row in that table. Default: the name of output_dir.")


Measure = Callable[[Any, LatentSpace, list[str]], dict[str, Any]]


def run(kind: type[Experiment], measure: Measure, description: str, **defaults: Any) -> None:
    """Train, and write `results.json` with what `measure` adds. The same command continues an interrupted run."""
    parser = HfArgumentParser((kind, VAETrainingArguments), description=description)
    parser.set_defaults(**RECIPE.training | {"save_total_limit": 1, "logging_steps": 50} | defaults)
    args, training = parser.parse_args_into_dataclasses()
    try:
        _run(args, training, measure)
    except (ValueError, FileNotFoundError) as error:
        parser.exit(2, f"error: {error}\n")


def _run(args: Experiment, training: VAETrainingArguments, measure: Measure) -> None:
    folder = Path(training.output_dir)
    if args.test_sentences is not None and args.test_sentences < 2:
        raise ValueError("--test_sentences must be 2 or more.")
    asked = json.loads(json.dumps(asdict(args) | training.to_dict(), default=str))
    _check_folder(folder, asked)
    if (folder / "results.json").exists():
        print(f"{folder / 'results.json'} is already there.")
        return
    train, test = (load_sentences(each, text_column=args.text_column) for each in (args.train_file, args.test_file))
    held_out = random.Random(0).sample(test["text"][:], len(test))[: args.test_sentences]

    set_seed(training.seed)
    model, processor = _build(args, training)
    if args.encoder_layers is not None and args.injection != "none":
        _keep_top_layers(model.encoder, args.encoder_layers, training)
    processor.count_tokens(held_out, check=True)  # too long a sentence stops the run now, and none is cut
    trainer = VAETrainer(model, training, train_dataset=train, processing_class=processor)
    if trainer.is_world_process_zero():
        (folder / "experiment.json").write_text(json.dumps(asked, indent=1))
    start = time.perf_counter()
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*/trainer_state.json")))
    seconds = time.perf_counter() - start
    trainer.save_model()
    if not trainer.is_world_process_zero():
        return

    # The other processes on this machine have left, so the scoring can have their cores.
    threads = torch.get_num_threads()
    torch.set_num_threads(threads * int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    record, space = model.config.training_run, LatentSpace(model, processor)
    results = {
        "study": args.study,
        "name": args.name or folder.resolve().name,
        "settings": {
            **{name: "/".join(Path(getattr(args, name)).parts[-2:]) for name in ("train_file", "test_file")},
            **{role: Path(model.config.backbone_source(role)["name"]).name for role in ("encoder", "decoder")},
            **{name: record[name] for name in ("sentences", "steps", "continued_from")},
            "latent_size": model.config.latent_size,
            "injection": "none" if args.injection == "none" else model.config.injection,
            "encoder_layers": args.encoder_layers,
            "design": json.loads(args.design),
            **record["settings"],
            **{name: getattr(training, name) for name in RECORDED},
            **{name: version(name) for name in ("torch", "transformers")},
            "device": training.device.type,
            "threads": threads,
        },
        "seconds_since_last_resumed": round(seconds),
        "curve": [
            {name: entry[name] for name in ("step", "nll", "kl", "beta")}
            for entry in trainer.state.log_history
            if "nll" in entry
        ],
        "figures": score(args, space, held_out, samples=1),
        **measure(args, space, held_out),
    }
    (folder / "results.json").write_text(json.dumps(results) + "\n")


def score(args: Experiment, space: LatentSpace, sentences: list[str], samples: int) -> dict[str, Any]:
    """The report. A decoder alone has an exact likelihood, which is also its ELBO, and nothing else to report."""
    if args.injection != "none":
        return evaluate_vae(space.model, space.processor, sentences, samples=samples)
    nats = -space.score(sentences, torch.zeros(space.latent_size)).double()
    predictions = sum(len(text.split()) + 1 for text in sentences)
    figures = {"sentences": len(sentences), "elbo_perplexity_per_word": float((nats.sum() / predictions).exp())}
    for name in ("reconstruction", "negative_elbo", "nll"):
        figures |= {name: float(nats.mean()), f"{name}_stderr": float(nats.std()) / len(nats) ** 0.5}
    return figures


def _check_folder(folder: Path, asked: dict[str, Any]) -> None:
    """A folder belongs to one experiment, whose flags it keeps."""
    if (folder / "experiment.json").exists():
        earlier = json.loads((folder / "experiment.json").read_text())
        if changed := [name for name, value in earlier.items() if asked.get(name, value) != value]:
            raise ValueError(f"{folder} holds a run with another {changed[0]}. Choose another --output_dir.")
    elif folder.is_file() or any(folder.glob("*")):
        raise ValueError(f"{folder} is not an empty folder. Choose another --output_dir.")


def _layers_of(encoder: torch.nn.Module) -> torch.nn.ModuleList:
    return next(module for module in encoder.modules() if isinstance(module, torch.nn.ModuleList))


def _keep_top_layers(encoder: torch.nn.Module, count: int, training: VAETrainingArguments) -> None:
    """Freeze the weights that come before the top `count` layers, so that the backward pass stops there."""
    layers = _layers_of(encoder)
    if training.encoder_tuning != "full" or not 1 <= count <= len(layers):
        raise ValueError(f"--encoder_layers must be from 1 to {len(layers)}, and needs --encoder_tuning full.")
    first = next(layers[-count].parameters())
    for weight in takewhile(lambda weight: weight is not first, encoder.parameters()):
        weight.requires_grad_(False)


def _build(args: Experiment, training: VAETrainingArguments) -> tuple[OptimusForVAE, OptimusProcessor]:
    try:
        design = dict(json.loads(args.design))
    except (TypeError, ValueError) as error:
        raise ValueError(f'--design must be a JSON object, such as {{"pooling": "mean"}}: {error}') from None
    if args.model:
        if design or (args.injection, args.encoder, args.decoder) != ("both", RECIPE.encoder, RECIPE.decoder):
            raise ValueError("--model keeps its design. Leave out --encoder, --decoder, --injection and --design.")
        model = OptimusForVAE.from_pretrained(args.model)
        if model.config.latent_size != args.latent_size:
            size = model.config.latent_size
            raise ValueError(f"{args.model} has a latent of {size}. Pass --latent_size {size} to use it.")
        return model, OptimusProcessor.from_pretrained(args.model)

    # New boundary tokens learn only if the embeddings do.
    tokens = {"add_boundary_tokens": training.decoder_tuning == "full" and not training.freeze_embeddings}
    tokens["add_boundary_tokens"] = design.pop("add_boundary_tokens", tokens["add_boundary_tokens"])
    injection = "embedding" if args.injection == "none" else args.injection
    model = OptimusForVAE.from_encoder_decoder_pretrained(
        args.encoder, args.decoder, **{"latent_size": args.latent_size, "injection": injection, **tokens, **design}
    )
    if args.injection == "none":
        # A map of zeros that never learns: the decoder alone, with a VAE's batches, optimiser and scoring.
        torch.nn.init.zeros_(model.to_embedding.weight).requires_grad_(False)
        del _layers_of(model.encoder)[1:]  # nothing reads the encoder, so it need take no time
        model.config.encoder.num_hidden_layers = 1
        del (getattr(model.config.encoder, "layer_types", None) or [])[1:]
        training.encoder_tuning, training.beta_max, training.prior_components = "frozen", 0.0, 0
    return model, OptimusProcessor.from_encoder_decoder_pretrained(args.encoder, args.decoder, **tokens)
