"""`optimus-hf analogy`."""

from argparse import ArgumentParser, Namespace

from ..models.sentences import as_sentences
from . import flags
from .output import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a sentence")
    parser.add_argument("b", metavar="B", help="the same sentence, changed")
    parser.add_argument("c", metavar="C", help="a sentence to change in the same way")
    flags.add_refinement(parser, "on")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    a, b, c = as_sentences([args.a, args.b, args.c])
    options = flags.decoding(args) | flags.refinement(args)
    return Result.of_sentences([flags.open_space(args).analogy(a, b, c, **options)])
