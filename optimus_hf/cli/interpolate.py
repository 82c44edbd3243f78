"""`optimus-hf interpolate`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_integer
from ..models.sentences import as_sentences
from ..space import MAX_STEPS, PATH_METHODS
from . import flags
from .output import Result, add_output_options, output_path, printed_or_saved


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the sentence to start from")
    parser.add_argument("b", metavar="B", help="the sentence to end at")
    parser.add_argument("--steps", type=int, default=7, help="how many sentences, both ends included (default: 7)")
    parser.add_argument(
        "--method",
        choices=PATH_METHODS,
        default="gradual",
        help="gradual (the default) searches near the line for small steps; the others decode evenly spaced points",
    )
    add_output_options(parser)
    flags.add_refinement(parser, "on for a gradual path, and off for the others")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    a, b = as_sentences([args.a, args.b])
    check_integer("--steps", args.steps, 2, MAX_STEPS)
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args)
    return printed_or_saved(output, text=flags.open_space(args).interpolate(a, b, args.steps, args.method, **options))
