"""Flags that several commands share, each group with the function that reads it."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from ..checks import GENERATION_CHECKS, check_integer, check_seed
from ..data.inputs import FILE_OPTIONS, Reader
from ..models.architecture import flag_of
from ..models.loading import DTYPES
from ..saving.sources import DEFAULT_MODEL
from ..space import LatentSpace
from ..space.refinement import DEFAULT_BUDGET, MAX_BUDGET

MODEL_HELP = f"a trained model: a folder or a Hub id (default: {DEFAULT_MODEL}, which is included)"
PARAGRAPHS_HELP = "sentences or paragraphs, each in quotes"
SOURCE_HELP = "a text, CSV, TSV, JSON, Parquet or xlsx file; a folder or glob; - for standard input; or a Hub dataset"


def keywords(args: Namespace) -> dict[str, Any]:
    """For a command whose flags are the keywords of one function."""
    return {name: value for name, value in vars(args).items() if name != "json"}


def add_storage(parser: ArgumentParser) -> None:
    parser.add_argument("--delta", action="store_true", help="keep only what differs from the pretrained backbones")
    parser.add_argument("--quantize", action="store_true", help="store the delta in 8 bits, at a quarter of the size")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in the output folder")


def add_model(parser: ArgumentParser, model_help: str = MODEL_HELP, dtype: bool = True) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help=model_help)
    group.add_argument("--device", help="such as cpu or cuda:1 (default: the accelerator, if there is one)")
    if dtype:
        group.add_argument("--dtype", choices=DTYPES, default="float32", help="default: float32")
    group.add_argument("--batch-size", type=int, default=64, help="default: 64")


def open_space(args: Namespace) -> LatentSpace:
    return LatentSpace.from_pretrained(args.model, device=args.device, dtype=args.dtype, batch_size=args.batch_size)


def add_decoding(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("decoding", "Greedy, unless --temperature, --top-k or --top-p asks for sampling.")
    group.add_argument("--temperature", type=float, help="above 0; lower is closer to greedy")
    group.add_argument("--top-k", type=int, help="sample among this many likeliest tokens")
    group.add_argument("--top-p", type=float, help="sample among the likeliest tokens that hold this probability")
    group.add_argument("--num-beams", type=int, help="beam search of this width")
    group.add_argument("--repetition-penalty", type=float, help="above 1 discourages repeats")
    group.add_argument("--max-new-tokens", type=int, help="the longest sentence to write, in tokens")
    group.add_argument("--seed", type=int, help="makes random choices repeatable")
    add_condition(parser)


def add_condition(parser: ArgumentParser) -> None:
    parser.add_argument("--condition", help="with a CVAE, the form of the words, such as past")


def decoding(args: Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in GENERATION_CHECKS if getattr(args, name, None) is not None}
    for name, value in options.items():
        GENERATION_CHECKS[name](flag_of(name), value)
    if args.seed is not None:
        check_seed(args.seed)
    return {**options, "seed": args.seed, "condition": args.condition}


def add_refinement(parser: ArgumentParser, default: str) -> None:
    group = parser.add_argument_group("refinement", "Optimises the latent of a sentence that would come back changed.")
    group.add_argument("--refine", action=BooleanOptionalAction, help=f"default: {default}")
    budget = f"refine, with at most N gradient steps for a sentence (default: {DEFAULT_BUDGET})"
    group.add_argument("--refine-steps", type=int, metavar="N", help=budget)


def refinement(args: Namespace) -> dict[str, Any]:
    """Empty unless a flag was given, so that each method keeps its own default."""
    if args.refine_steps is None:
        return {} if args.refine is None else {"refine": args.refine}
    if args.refine is False:
        raise ValueError("--refine-steps asks for refinement, and --no-refine for none. Leave one of them out.")
    check_integer("--refine-steps", args.refine_steps, 1, MAX_BUDGET)
    return {"refine": args.refine_steps}


def add_files(parser: ArgumentParser, forms: bool = False) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--text-column", help="the column or JSON key of the sentences (default: text or sentence)")
    group.add_argument("--label-column", help="the column or JSON key of the labels (default: label, if there is one)")
    group.add_argument("--encoding", help="default: UTF-8, UTF-16 or Windows-1252, whichever fits")
    group.add_argument("--split", help="the split of a Hub dataset (default: train, or its only one)")
    group.add_argument("--dataset-config", help="the configuration of a Hub dataset, such as 20231101.en")
    if forms:
        group.add_argument("--header", action=BooleanOptionalAction, help="whether a CVAE's table names its columns")


def reader(args: Namespace, **options: Any) -> Reader:
    return Reader(**{name: value for name, value in vars(args).items() if name in FILE_OPTIONS}, **options)


def add_text(parser: ArgumentParser, metavar: str = "TEXT", what: str = "sentences, each in quotes") -> None:
    parser.add_argument("text", nargs="*", metavar=metavar, help=what)
    parser.add_argument("--file", help=f"read them instead from {SOURCE_HELP}")
    add_files(parser)
