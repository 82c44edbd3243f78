"""`optimus-hf evaluate`."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from accelerate import PartialState

from ..checks import check_integer, check_seed
from ..data.inputs import fitting_rows
from ..evaluation.fluency import DEFAULT_CRITIC
from ..evaluation.forms import GAUSSIAN_ROWS, evaluate_forms
from ..evaluation.printing import report_lines
from ..evaluation.probes import evaluate_latent_space
from ..evaluation.report import DEFAULT_SAMPLES, MAX_IMPORTANCE_SAMPLES, evaluate_vae
from ..evaluation.samples import MIN_SAMPLES, evaluate_samples
from ..models.base import PRIORS, choose_prior
from ..models.loading import architecture_of
from ..space import MAX_SAMPLES
from . import flags
from .output import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"held-out sentences (or a CVAE's forms): {flags.SOURCE_HELP}")
    parser.add_argument(
        "--samples", type=int, default=DEFAULT_SAMPLES, help="importance samples a sentence (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--drop-long", action="store_true", help="leave out sentences too long for the model")
    extras = parser.add_argument_group("on request")
    extras.add_argument("--prior-samples", type=int, metavar="N", help="add the quality of N samples (try 2000)")
    extras.add_argument("--train-file", help="the training sentences, which --prior-samples looks for copies of")
    extras.add_argument("--prior", choices=PRIORS, help="which prior to sample (default: fitted, if there is one)")
    extras.add_argument("--probes", action="store_true", help="add interpolation smoothness and analogy accuracy")
    extras.add_argument("--critic", help=f"the language model that scores fluency (default: {DEFAULT_CRITIC})")
    flags.add_files(parser, forms=True)
    flags.add_model(parser)


def run(args: Namespace) -> Result | None:
    check_integer("--samples", args.samples, 1, MAX_IMPORTANCE_SAMPLES)
    check_seed(args.seed)
    evaluate = _of_forms if architecture_of(args.model).reads_forms else _of_sentences
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return evaluate(args, distributed=False)
    if "-" in (args.file, args.train_file):
        raise ValueError("Several processes cannot each read standard input. Save it in a file first.")
    # This also gives each process a GPU of its own, so it comes before the model is loaded.
    processes = PartialState(cpu=args.device == "cpu" or not torch.accelerator.is_available())
    result = evaluate(args, distributed=True)
    processes.destroy_process_group()
    return result if processes.is_main_process else None


def _of_sentences(args: Namespace, distributed: bool) -> Result:
    if args.prior_samples is None:
        if args.prior or args.train_file:
            raise ValueError("--prior and --train-file apply to sample quality. Ask for it with --prior-samples N.")
        if args.critic and not args.probes:
            raise ValueError("--critic judges samples and midpoints. Ask for them with --prior-samples N or --probes.")
    else:
        check_integer("--prior-samples", args.prior_samples, MIN_SAMPLES, MAX_SAMPLES)
        if args.train_file is None:
            raise ValueError("--prior-samples needs --train-file, to count the samples copied from training.")
    rows = flags.reader(args).rows(args.file)
    training = [] if args.train_file is None else [row.text for row in flags.reader(args).rows(args.train_file)]
    space = flags.open_space(args)
    choose_prior(space.model, args.prior)
    sentences = [row.text for row in fitting_rows(rows, args.file, space.processor, args.drop_long)]

    inputs, options = (space.model, space.processor, sentences), {"batch_size": args.batch_size, "seed": args.seed}
    critic = args.critic or DEFAULT_CRITIC
    extras: dict[str, Any] = {}  # these come first, so that a bad critic is found before the long part
    if args.probes:
        extras |= evaluate_latent_space(*inputs, critic=critic, **options)
    if args.prior_samples is not None:
        extras |= evaluate_samples(*inputs, training, n=args.prior_samples, prior=args.prior, critic=critic, **options)
    report = evaluate_vae(*inputs, samples=args.samples, distributed=distributed, **options) | extras
    return Result(report, report_lines(report))


def _of_forms(args: Namespace, distributed: bool) -> Result:
    if args.probes or args.critic or args.prior or args.drop_long:
        raise ValueError("--probes, --critic, --prior and --drop-long apply to models of sentences, not to a CVAE.")
    if args.prior_samples is not None and args.train_file is None:
        raise ValueError("--prior-samples needs --train-file, to look for the samples among the training words.")
    rows = GAUSSIAN_ROWS if args.prior_samples is None else args.prior_samples
    check_integer("--prior-samples", rows, 1, MAX_SAMPLES)
    space = flags.open_space(args)
    table = flags.reader(args).table(args.file, space.conditions).rows
    training = None if args.train_file is None else flags.reader(args).table(args.train_file, space.conditions).rows
    inputs, options = (space.model, space.processor), {"batch_size": args.batch_size, "seed": args.seed}
    words, forms = [word for row in table for word in row], space.conditions * len(table)
    report = evaluate_vae(*inputs, words, samples=args.samples, condition=forms, distributed=distributed, **options)
    report |= evaluate_forms(*inputs, table, training, n=rows, **options)
    return Result(report, report_lines(report))
