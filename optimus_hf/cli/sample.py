"""`optimus-hf sample`."""

from argparse import ArgumentParser, Namespace

from ..checks import check_integer
from ..models.base import PRIORS
from ..space import MAX_SAMPLES
from ..tasks.label_conditional import LabelConditional
from ..tasks.label_files import read_label_files
from . import flags
from .output import Result, add_output_options, output_path, printed_or_saved


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-n", type=int, default=10, help="how many sentences (default: 10)")
    parser.add_argument("--prior", choices=PRIORS, help="standard is the ELBO's (default: fitted, if there is one)")
    parser.add_argument("--label", help="write sentences with this label, with a model saved by `condition`")
    add_output_options(parser)
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    check_integer("-n", args.n, 1, MAX_SAMPLES)
    options, output = flags.decoding(args), output_path(args)
    if args.label is None:
        return printed_or_saved(output, text=flags.open_space(args).sample(args.n, prior=args.prior, **options))
    if args.prior is not None:
        raise ValueError("A label has a prior of its own. Leave out either --prior or --label.")
    learned = read_label_files(args.model)
    learned.number(args.label)
    model = LabelConditional(flags.open_space(args), learned)
    return printed_or_saved(output, text=model.sample(args.n, label=args.label, **options))
