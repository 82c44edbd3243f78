"""The flags of `optimus-hf train`, and how they combine with a recipe."""

import math
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import HfArgumentParser

from ..checkpoints.loading import architecture_of
from ..models.auto import ARCHITECTURES
from ..models.configuration import CONTRASTS, MEAN_NORMS
from ..models.forms import PAIRS
from ..models.optimus.configuration_optimus import INJECTIONS, POOLINGS, OptimusConfig
from ..models.recurrent.configuration_recurrent import RecurrentConfig
from ..saving.sources import DEFAULT_MODEL
from ..training.arguments import VAETrainingArguments
from ..training.recipes import RECIPES, Recipe, get_recipe
from .options import add_file_options, add_header_option, flag_of

# A small file gets fewer steps than the recipe's, since more passes would only memorise it.
MOST_EPOCHS = {"optimus": 20, "lstm": 20, "cvae": 100}

_SHARED = (
    *("latent_size", "mean_norm", "dropout", "bn_gamma", "bn_target_kl", "bn_learned_shift"),
    *("contrastive", "contrastive_weight", "ceae_momentum", "ceae_noise"),
)
_RECURRENT = ("embedding_size", "hidden_size", "latent_every_step")
_WORDING = ("learned_size", "wording_tokens")
_DESIGN = {
    "optimus": ("encoder", "decoder", *_SHARED, "injection", "pooling", "memory_slots", *_WORDING),
    "lstm": (*_SHARED, *_RECURRENT, "word_dropout", "tie_word_embeddings", "use_latent", "vocab_size", "tokenizer"),
    "cvae": (*_SHARED, *_RECURRENT, "conditions", "condition_size"),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "optimus-hf train [FILE] --output-dir D [options]"
    parser.add_argument("file", nargs="?", metavar="FILE", help="a file, folder or Hub id (default: built-in)")
    parser.add_argument("--recipe", choices=RECIPES, default="fast", help="defaults for all below (default: fast)")
    parser.add_argument("--model", help=f"continue from this trained model: a folder, a Hub id or {DEFAULT_MODEL}")
    parser.add_argument("--eval-file", help="held-out sentences, scored at the end and as --eval-strategy says")
    parser.add_argument("--eval-split", help="the split of --eval-file, if that is a Hub dataset")
    parser.add_argument("--max-length", type=int, help="the most tokens in a row (default: the model's limit)")
    parser.add_argument("--drop-long", action="store_true", help="leave out longer sentences instead of stopping")
    parser.add_argument("--overwrite", action="store_true", help="replace a model and checkpoints in the output folder")
    parser.add_argument(
        "--resume", action="store_true", help="continue from the last whole checkpoint, if there is one"
    )
    parser.add_argument("--streaming", action="store_true", help="read FILE as training goes; needs --max-steps")
    add_file_options(parser)
    add_header_option(parser)

    design = parser.add_argument_group("a new model")
    design.add_argument("--architecture", choices=ARCHITECTURES, help="default: optimus")
    design.add_argument("--encoder", help="a pretrained BERT, MiniLM, RoBERTa, DistilBERT or XLNet")
    design.add_argument("--decoder", help="a pretrained GPT-2, Llama or GPT-NeoX")
    design.add_argument("--latent-size", type=int, help="the length of a latent vector, in a model with no wording")
    design.add_argument("--learned-size", type=int, help="the length of the learned part, beside a wording")
    design.add_argument("--wording-tokens", type=int, help="how many tokens a vector stores; 0 is plain Optimus")
    design.add_argument("--injection", choices=INJECTIONS, help="how the decoder reads the latent")
    design.add_argument("--pooling", choices=POOLINGS, help="how the encoder's tokens become one vector")
    design.add_argument("--memory-slots", type=int, help="1 is the paper's, with key = value")
    design.add_argument("--mean-norm", choices=MEAN_NORMS, help="normalisation of the posterior mean")
    design.add_argument("--dropout", type=float, help="one rate in place of the model's dropout rates")

    cures = parser.add_argument_group("cures for collapse")
    cures.add_argument("--bn-gamma", type=float, help="BN-VAE: the deviation of the batch-normalised mean")
    cures.add_argument("--bn-target-kl", type=float, help="BN-VAE, with the gamma that keeps KL at this many nats")
    cures.add_argument("--bn-learned-shift", action=BooleanOptionalAction, help="default: learned, in a BN-VAE")
    cures.add_argument("--contrastive", choices=CONTRASTS, help="the contrastive autoencoder, or its VAE variant")
    cures.add_argument("--contrastive-weight", type=float, help="default: 0.006 for ceae, 1 for samples")
    cures.add_argument("--ceae-momentum", type=float, help="default: 0.99")
    cures.add_argument("--ceae-noise", type=float, help="the first noise on the code (default: from the data)")

    recurrent = parser.add_argument_group("a new lstm or cvae")
    recurrent.add_argument("--embedding-size", type=int, help="the width of a token's embedding")
    recurrent.add_argument("--hidden-size", type=int, help="the width of the LSTMs")
    recurrent.add_argument("--latent-every-step", action=BooleanOptionalAction, help="join z to every decoder input")
    recurrent.add_argument("--word-dropout", type=float, help="lstm: the share of words hidden; 1 is inputless")
    recurrent.add_argument("--tie-word-embeddings", action=BooleanOptionalAction, help="lstm: to the output layer")
    recurrent.add_argument("--use-latent", action=BooleanOptionalAction, help="lstm: without, it is a language model")
    recurrent.add_argument("--vocab-size", type=int, help="lstm: how many of the file's words to keep (default: 20000)")
    recurrent.add_argument("--tokenizer", help="lstm: a folder or Hub id, in place of a vocabulary from the file")
    recurrent.add_argument("--conditions", help="cvae: the names of the table's columns, with commas between them")
    recurrent.add_argument("--condition-size", type=int, help="cvae: the width of a condition's embedding")
    recurrent.add_argument("--pairs", choices=PAIRS, help="cvae: a word predicts itself (paper) or any form (fast)")

    training = parser.add_argument_group(
        "training", "The fields of VAETrainingArguments. The recipe's values come first."
    )
    for action in HfArgumentParser(VAETrainingArguments, add_help=False)._actions:
        action.default = SUPPRESS  # so that the flags a user gave can be told from the rest
        if action.dest == "output_dir":
            action.required, action.help = True, "the folder to save the model in"
        training._add_action(action)


def chosen_architecture(args: Namespace) -> str:
    """It also refuses the flags that would have no effect."""
    given = [name for names in _DESIGN.values() for name in names if getattr(args, name) is not None]
    if args.model is not None and given:
        flag = flag_of(given[0])
        raise ValueError(f"{flag} describes a new model, and --model continues a trained one. Leave out one of them.")
    architecture = (args.architecture or "optimus") if args.model is None else architecture_of(args.model)
    if args.architecture not in (None, architecture):
        raise ValueError(f"The architecture of {args.model} is {architecture}. Leave out --architecture or --model.")
    for name in [*given, *["pairs"] * (args.pairs is not None and architecture != "cvae")]:
        if name not in _DESIGN[architecture]:
            owners = [owner for owner, names in _DESIGN.items() if name in names] or ["cvae"]
            raise ValueError(f"{flag_of(name)} applies to --architecture {' or '.join(owners)}, not {architecture}.")
    if args.vocab_size is not None and args.tokenizer is not None:
        raise ValueError("--tokenizer brings its own vocabulary. Leave out --vocab-size.")
    return architecture


def chosen_recipe(args: Namespace, architecture: str) -> Recipe:
    """The recipe, with the user's backbones and design in place of its own."""
    names = set(_DESIGN[architecture]) - {"tokenizer", "conditions"}
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    recipe = get_recipe(args.recipe, architecture)
    recipe.encoder, recipe.decoder = given.pop("encoder", recipe.encoder), given.pop("decoder", recipe.decoder)
    if "vocab_size" in given:
        recipe.processor["vocab_size"] = given.pop("vocab_size")
    if {"bn_gamma", "bn_target_kl"} & given.keys() or args.bn_learned_shift or args.contrastive == "ceae":
        recipe.model.pop("mean_norm", None)  # these bring batch norm
    if len({given.get(name, getattr(RecurrentConfig, name)) for name in ("embedding_size", "hidden_size")}) > 1:
        recipe.model.pop("tie_word_embeddings", None)
    if "latent_size" in given and (clash := [name for name in _WORDING if given.get(name)]):
        raise ValueError(f"--latent-size makes a plain model. For {flag_of(clash[0])}, leave it out.")
    if "latent_size" in recipe.model and any(given.get(name) for name in _WORDING):
        recipe.model["learned_size"] = recipe.model.pop("latent_size")
    recipe.model.update(given)
    return recipe


def keep_saved_design(recipe: Recipe, args: Namespace, checkpoint: Path) -> None:
    """A resumed run keeps its design, whatever the recipe's is now. A flag that differs is refused later."""
    saved = OptimusConfig.from_pretrained(checkpoint)
    if args.latent_size is None:
        recipe.model.pop("latent_size", None)
        recipe.model = dict.fromkeys(_WORDING) | recipe.model
    for name in recipe.model:
        if getattr(args, name, None) is None and hasattr(saved, name):
            recipe.model[name] = getattr(saved, name)


def given_training_flags(args: Namespace) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(VAETrainingArguments) if field.name in args}


def training_arguments(
    args: Namespace, recipe: Recipe, architecture: str, sentences: int | None
) -> VAETrainingArguments:
    """`sentences` is `None` for a stream."""
    given = given_training_flags(args)
    if args.resume and "resume_from_checkpoint" in given:
        raise ValueError("--resume finds the checkpoint by itself. Leave out it or --resume-from-checkpoint.")
    if sentences is None and (given.get("max_steps", -1) < 0 or "num_train_epochs" in given):
        raise ValueError("A stream's length is not known. Pass --max-steps, and leave out --num-train-epochs.")
    if not given["output_dir"]:
        raise ValueError("--output-dir is empty. Name a folder to save the model in.")
    defaults = {"logging_steps": 25, "save_total_limit": None if _asks_for_checkpoints(args) else 1, **recipe.training}
    defaults["hub_strategy"] = "end"  # checkpoints that the user did not ask for stay here
    if "num_train_epochs" in given:
        defaults.pop("max_steps", None)
    if given.get("beta_schedule") == "learned":
        defaults.pop("beta_max", None)  # as a ceiling, the recipe's small value would put most targets out of reach
    arguments = VAETrainingArguments(**{**defaults, **given})
    if sentences is not None and "max_steps" in defaults and "max_steps" not in given:
        epochs = MOST_EPOCHS[architecture]
        arguments.max_steps = min(arguments.max_steps, epochs * math.ceil(sentences / step_size(arguments)))
    if arguments.eval_strategy != "no" and args.eval_file is None:
        raise ValueError("--eval-strategy needs held-out sentences. Pass them with --eval-file.")
    return arguments


def step_size(arguments: VAETrainingArguments) -> int:
    """Sentences in one optimiser step."""
    return arguments.train_batch_size * arguments.gradient_accumulation_steps * arguments.world_size


def keeps_checkpoints(args: Namespace) -> bool:
    """Unless the user asked for them, checkpoints serve only to resume the run, and go once the model is saved."""
    return args.resume or _asks_for_checkpoints(args)  # so that --resume on a finished run finds it finished


def _asks_for_checkpoints(args: Namespace) -> bool:
    return any(name in args for name in ("save_steps", "save_strategy", "save_total_limit", "resume_from_checkpoint"))
