"""`optimus-hf transfer`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_number
from ..tasks.label_conditional import MAX_STRENGTH, LabelConditional
from ..tasks.label_files import read_label_files
from . import flags
from .output import Result, add_output_options, output_path, printed_or_saved
from .texts import open_space_and_text


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser, what=flags.PARAGRAPHS_HELP)
    parser.add_argument("--to", required=True, metavar="LABEL", help="the label to rewrite the sentences towards")
    parser.add_argument("--strength", type=float, default=1.0, help="0 reconstructs; more changes more (default: 1)")
    add_output_options(parser)
    flags.add_refinement(parser, "on")
    flags.add_model(parser, "a folder or Hub id of a model saved by `optimus-hf condition`")
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    check_number("--strength", args.strength, 0, MAX_STRENGTH)
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args)
    learned = read_label_files(args.model)
    learned.number(args.to)
    space, sentences = open_space_and_text(args, paragraphs=True)
    written = LabelConditional(space, learned).transfer(sentences, args.to, args.strength, **options)
    return printed_or_saved(output, text=sentences, transferred=written)
