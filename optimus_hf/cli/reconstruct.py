"""`optimus-hf reconstruct`."""

from argparse import ArgumentParser, Namespace

from .csv_output import add_output_options, output_path, printed_or_saved
from .options import add_decoding_options, add_model_options, add_text_options, decoding_options, open_space_and_text
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser)
    add_output_options(parser)
    add_model_options(parser)
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    options, output = decoding_options(args), output_path(args)
    space, sentences = open_space_and_text(args)
    return printed_or_saved(output, text=sentences, reconstruction=space.reconstruct(sentences, **options))
