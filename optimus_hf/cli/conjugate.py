"""`optimus-hf conjugate`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_choice
from ..saving.sources import DEFAULT_CVAE, SHIPPED
from . import flags
from .output import Result, add_output_options, output_path, printed_or_saved
from .texts import open_space_and_text


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser, "WORD", "words")
    parser.add_argument("--from", dest="source", help="the form of the words (default: the model's first, base)")
    parser.add_argument("--to", dest="target", required=True, help="such as base, third, progressive or past")
    add_output_options(parser)
    flags.add_model(parser, f"a trained CVAE: a folder or a Hub id (default: {DEFAULT_CVAE}, which is included)")


def run(args: Namespace) -> Result:
    if args.model is None:
        args.model = str(SHIPPED[DEFAULT_CVAE])  # by its path, so that no folder of that name takes its place
    output = output_path(args)
    space, words = open_space_and_text(args)
    for flag, name in (("--from", args.source), ("--to", args.target)):
        if space.conditions and name is not None:
            check_choice(flag, name, space.conditions)
    return printed_or_saved(output, text=words, conjugated=space.conjugate(words, args.source, args.target))
