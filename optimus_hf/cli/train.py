"""`optimus-hf train`."""

import inspect
import json
import re
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args

from transformers import HfArgumentParser

from ..models.architecture import ARCHITECTURES, flag_of
from ..models.forms import PAIRS
from ..saving.sources import DEFAULT_MODEL
from ..training.arguments import VAETrainingArguments
from ..training.corpus import PATH_ENDS
from ..training.run import train
from . import flags
from .output import Result

_SUMMARY = ["nll", "kl", "beta", "eval_loss", "eval_kl", "eval_bleu"]
_SUMMARY += ["eval_bleu_without_wording", "eval_conversion_accuracy"]
_PLAIN_NAMES = {"nll": "reconstruction loss"}  # the evaluation report's nll is another quantity


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "optimus-hf train [FILE] --output-dir D [options]"
    recipes = list(dict.fromkeys(name for kind in ARCHITECTURES.values() for name in kind.recipes))
    parser.add_argument("file", nargs="?", metavar="FILE", help="a file, folder or Hub id (default: built-in)")
    parser.add_argument("--architecture", choices=ARCHITECTURES, help="default: optimus")
    parser.add_argument("--recipe", choices=recipes, default="fast", help="defaults for all below (default: fast)")
    parser.add_argument("--model", help=f"continue from this trained model: a folder, a Hub id or {DEFAULT_MODEL}")
    parser.add_argument("--eval-file", help="held-out sentences, scored at the end and as --eval-strategy says")
    parser.add_argument("--eval-split", help="the split of --eval-file, if that is a Hub dataset")
    parser.add_argument("--max-length", type=int, help="the most tokens in a row (default: the model's limit)")
    parser.add_argument("--pairs", choices=PAIRS, help="cvae: a word predicts itself (paper) or any form (fast)")
    parser.add_argument("--drop-long", action="store_true", help="leave out longer sentences instead of stopping")
    parser.add_argument("--overwrite", action="store_true", help="replace a model and checkpoints in the output folder")
    parser.add_argument("--resume", action="store_true", help="continue from the last complete checkpoint, if any")
    parser.add_argument("--streaming", action="store_true", help="read FILE as training goes; needs --max-steps")
    flags.add_files(parser, forms=True)

    design = parser.add_argument_group("a new model", "The settings of each architecture's configuration.")
    training = parser.add_argument_group("training", "The fields of VAETrainingArguments, over the recipe's values.")
    for action in HfArgumentParser(VAETrainingArguments, add_help=False)._actions:
        action.default = SUPPRESS  # so that the flags a user gave can be told from the rest
        if action.dest == "output_dir":
            action.required, action.help = True, "the folder to save the model in"
        training._add_action(action)
    settings = {key: kind.settings() for key, kind in ARCHITECTURES.items()}
    for key, kind in ARCHITECTURES.items():
        for name, (annotation, text) in settings[key].items():
            if flag_of(name) not in parser._option_string_actions:
                owners = [owner for owner in settings if name in settings[owner]]
                scope = f"{', '.join(owners)}: " * (len(owners) < len(settings))
                text = (text or _described(kind.model_class.config_class, name)).replace("%", "%%")
                design.add_argument(flag_of(name), help=scope + text, **_parsing(annotation))


def run(args: Namespace) -> Result | None:
    _, metrics, used = train(**flags.keywords(args))
    if not used.should_save:
        return None
    lines = [f"Saved {Path(used.output_dir)} after {metrics['steps']:,} steps."]
    if "best_step" in metrics:
        lines[0] += f" It holds step {metrics['best_step']:,}, the best by {used.metric_for_best_model}."
    measured = [key for key in _SUMMARY if metrics.get(key) is not None]
    if terms := [f"{_PLAIN_NAMES.get(key, key)} {metrics[key]:.3g}" for key in measured]:
        lines[0] += f" It ended at {', '.join(terms)} (losses and KL in nats per sentence)."
    if metrics.get("collapsed"):
        lines.append("The model is collapsed: its decoder ignores the latent. The warning above says what to change.")
    if "interpolation" in metrics:
        lines += [f'From "{PATH_ENDS[0]}" to "{PATH_ENDS[1]}":', *Result.of_sentences(metrics["interpolation"]).lines]
    return Result(metrics, lines)


def _described(config_class: type, name: str) -> str:
    """A field's entry under `Args:` in the docstring of its class, or of a base class."""
    docstrings = "\n".join(inspect.cleandoc(each.__doc__ or "") for each in config_class.__mro__)
    found = re.search(rf"^    (?:\w+, )*{name}(?:, \w+)*:(.*(?:\n {{8}}.*)*)", docstrings, re.MULTILINE)
    return " ".join(found[1].replace("`", "").split()) if found else ""


def _parsing(annotation: Any) -> dict[str, Any]:
    kinds = set(get_args(annotation) if isinstance(annotation, UnionType) else [annotation]) - {NoneType}
    if kinds == {bool}:
        return {"action": BooleanOptionalAction}
    if kinds == {list[str]}:
        return {"nargs": "+"}
    return {"type": kinds.pop() if kinds in ({int}, {float}, {str}) else json_or_name}


def json_or_name(text: str) -> Any:
    return text if re.fullmatch(r"(?!true$|false$)[A-Za-z_][\w.-]*", text) else json.loads(text)
