"""`optimus-hf analogy`."""

from argparse import ArgumentParser, Namespace

from ..models.sentences import as_sentences
from .options import (
    add_decoding_options,
    add_model_options,
    add_refinement_options,
    decoding_options,
    open_space,
    refinement_options,
)
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a sentence")
    parser.add_argument("b", metavar="B", help="the same sentence, changed")
    parser.add_argument("c", metavar="C", help="a sentence to change in the same way")
    add_refinement_options(parser, "on")
    add_model_options(parser)
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    a, b, c = as_sentences([args.a, args.b, args.c])
    options = decoding_options(args) | refinement_options(args)
    return Result.of_sentences([open_space(args).analogy(a, b, c, **options)])
