"""`optimus-hf interpolate`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_integer
from ..latent.interpolation import METHODS
from ..models.sentences import as_sentences
from ..space import MAX_STEPS
from .csv_output import add_output_options, output_path, printed_or_saved
from .options import add_decoding_options, add_model_options, decoding_options, open_space
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the sentence to start from")
    parser.add_argument("b", metavar="B", help="the sentence to end at")
    parser.add_argument("--steps", type=int, default=7, help="how many sentences, both ends included (default: 7)")
    parser.add_argument("--method", choices=METHODS, default="linear", help="default: linear")
    add_output_options(parser)
    add_model_options(parser)
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    a, b = as_sentences([args.a, args.b])
    check_integer("--steps", args.steps, 2, MAX_STEPS)
    options, output = decoding_options(args), output_path(args)
    return printed_or_saved(output, text=open_space(args).interpolate(a, b, args.steps, args.method, **options))
