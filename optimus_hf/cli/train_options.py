"""The flags of `optimus-hf train`, and how they combine with a recipe."""

import math
from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from transformers import HfArgumentParser

from ..models.optimus.configuration_optimus import INJECTIONS, POOLINGS
from ..models.posterior_head import MEAN_NORMS
from ..models.sources import DEFAULT_MODEL
from ..training.arguments import VAETrainingArguments
from ..training.recipes import RECIPES, Recipe, get_recipe
from .options import add_file_options, flag_of

MOST_EPOCHS = 20  # a small file gets fewer steps than the recipe's, since more passes would only memorise it

_DESIGN = ("latent_size", "injection", "pooling", "memory_slots", "mean_norm", "dropout")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "optimus-hf train [FILE] --output-dir D [options]"
    parser.add_argument("file", nargs="?", metavar="FILE", help="text, CSV, TSV or JSON Lines (default: built-in)")
    parser.add_argument("--recipe", choices=RECIPES, default="fast", help="defaults for all below (default: fast)")
    parser.add_argument("--model", help=f"continue from this trained model: a folder, a Hub id or {DEFAULT_MODEL}")
    parser.add_argument("--eval-file", help="held-out sentences, scored at the end and as --eval-strategy says")
    parser.add_argument("--max-length", type=int, help="the most tokens in a row (default: the model's limit)")
    parser.add_argument("--drop-long", action="store_true", help="leave out longer sentences instead of stopping")
    parser.add_argument("--overwrite", action="store_true", help="replace a model and checkpoints in the output folder")
    add_file_options(parser)

    design = parser.add_argument_group("a new model")
    design.add_argument("--architecture", choices=["optimus"], default="optimus")
    design.add_argument("--encoder", help="a pretrained BERT, MiniLM, RoBERTa or DistilBERT")
    design.add_argument("--decoder", help="a pretrained GPT-2, Llama or GPT-NeoX")
    design.add_argument("--latent-size", type=int, help="the length of a latent vector")
    design.add_argument("--injection", choices=INJECTIONS, help="how the decoder reads the latent")
    design.add_argument("--pooling", choices=POOLINGS, help="how the encoder's tokens become one vector")
    design.add_argument("--memory-slots", type=int, help="1 is the paper's, with key = value")
    design.add_argument("--mean-norm", choices=MEAN_NORMS, help="normalisation of the posterior mean")
    design.add_argument("--dropout", type=float, help="replaces the backbones' dropout rates")

    training = parser.add_argument_group(
        "training", "The fields of VAETrainingArguments. The recipe's values come first."
    )
    for action in HfArgumentParser(VAETrainingArguments, add_help=False)._actions:
        action.default = SUPPRESS  # so that the flags a user gave can be told from the rest
        if action.dest == "output_dir":
            action.required, action.help = True, "the folder to save the model in"
        training._add_action(action)


def chosen_recipe(args: Namespace) -> Recipe:
    """The recipe, with the user's backbones and design in place of its own."""
    given = {name: getattr(args, name) for name in ("encoder", "decoder", *_DESIGN) if getattr(args, name) is not None}
    if args.model is not None and given:
        flag = flag_of(next(iter(given)))
        raise ValueError(f"{flag} describes a new model, and --model continues a trained one. Leave out one of them.")
    recipe = get_recipe(args.recipe)
    recipe.encoder, recipe.decoder = given.pop("encoder", recipe.encoder), given.pop("decoder", recipe.decoder)
    recipe.model.update(given)
    return recipe


def given_training_flags(args: Namespace) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(VAETrainingArguments) if field.name in args}


def training_arguments(args: Namespace, recipe: Recipe, sentences: int) -> VAETrainingArguments:
    given = given_training_flags(args)
    if not given["output_dir"]:
        raise ValueError("--output-dir is empty. Name a folder to save the model in.")
    defaults = {"logging_steps": 25, "save_total_limit": None if keeps_checkpoints(args) else 1, **recipe.training}
    defaults["hub_strategy"] = "end"  # the other strategies upload the whole output folder
    if "num_train_epochs" in given:
        defaults.pop("max_steps", None)
    arguments = VAETrainingArguments(**{**defaults, **given})
    if "max_steps" in defaults and "max_steps" not in given:
        arguments.max_steps = min(arguments.max_steps, MOST_EPOCHS * math.ceil(sentences / step_size(arguments)))
    if arguments.eval_strategy != "no" and args.eval_file is None:
        raise ValueError("--eval-strategy needs held-out sentences. Pass them with --eval-file.")
    return arguments


def step_size(arguments: VAETrainingArguments) -> int:
    """Sentences in one optimiser step."""
    return arguments.train_batch_size * arguments.gradient_accumulation_steps * arguments.world_size


def keeps_checkpoints(args: Namespace) -> bool:
    """Unless the user asked for them, checkpoints serve only to resume the run, and go once the model is saved."""
    return any(name in args for name in ("save_steps", "save_strategy", "save_total_limit", "resume_from_checkpoint"))
