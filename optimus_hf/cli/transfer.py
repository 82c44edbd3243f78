"""`optimus-hf transfer`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_number
from ..tasks.label_conditional import MAX_STRENGTH, LabelConditional
from ..tasks.label_files import read_label_files
from .csv_output import add_output_options, output_path, printed_or_saved
from .options import (
    add_decoding_options,
    add_model_options,
    add_refinement_options,
    add_text_options,
    decoding_options,
    open_space_and_text,
    refinement_options,
)
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser)
    parser.add_argument("--to", required=True, metavar="LABEL", help="the label to rewrite the sentences towards")
    parser.add_argument("--strength", type=float, default=1.0, help="0 reconstructs; more changes more (default: 1)")
    add_output_options(parser)
    add_refinement_options(parser, "on")
    add_model_options(parser, "a folder or Hub id of a model saved by `optimus-hf condition`")
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    check_number("--strength", args.strength, 0, MAX_STRENGTH)
    options, output = decoding_options(args) | refinement_options(args), output_path(args)
    learned = read_label_files(args.model)
    learned.number(args.to)
    space, sentences = open_space_and_text(args)
    written = LabelConditional(space, learned).transfer(sentences, args.to, args.strength, **options)
    return printed_or_saved(output, text=sentences, transferred=written)
