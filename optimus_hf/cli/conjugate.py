"""`optimus-hf conjugate`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_choice
from ..saving.sources import DEFAULT_CVAE, SHIPPED
from .csv_output import add_output_options, output_path, printed_or_saved
from .options import add_model_options, add_text_options, open_space_and_text
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser, "WORD", "words")
    parser.add_argument("--from", dest="source", help="the form of the words (default: the model's first, base)")
    parser.add_argument("--to", dest="target", required=True, help="such as base, third, progressive or past")
    add_output_options(parser)
    add_model_options(parser, f"a trained CVAE: a folder or a Hub id (default: {DEFAULT_CVAE}, which is included)")


def run(args: Namespace) -> Result:
    if args.model is None:
        args.model = str(SHIPPED[DEFAULT_CVAE])  # by its path, so that no folder of that name takes its place
    output = output_path(args)
    space, words = open_space_and_text(args)
    for flag, name in (("--from", args.source), ("--to", args.target)):
        if space.conditions and name is not None:
            check_choice(flag, name, space.conditions)
    return printed_or_saved(output, text=words, conjugated=space.conjugate(words, args.source, args.target))
