"""`optimus-hf reconstruct`."""

from argparse import ArgumentParser, Namespace

from .options import add_decoding_options, add_model_options, add_text_options, decoding_options, open_space_and_text
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser)
    add_model_options(parser)
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    options = decoding_options(args)
    space, sentences = open_space_and_text(args)
    return Result.of_sentences(space.reconstruct(sentences, **options))
