"""`optimus-hf convert`."""

import json
from argparse import ArgumentParser, Namespace

from ..exporting import convert_checkpoint
from ..models.optimus.configuration_optimus import INJECTIONS
from ..models.optimus.convert_original import DECODER_TOKENIZER, ENCODER_TOKENIZER
from . import flags
from .output import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SRC", help="an original checkpoint-N folder")
    parser.add_argument("destination", metavar="DST", help="the folder to write")
    parser.add_argument("--injection", choices=INJECTIONS, default="both", help="as it was trained (default: both)")
    parser.add_argument("--encoder-tokenizer", default=ENCODER_TOKENIZER, help="default: %(default)s")
    parser.add_argument("--decoder-tokenizer", default=DECODER_TOKENIZER, help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in DST")


def run(args: Namespace) -> Result:
    config = convert_checkpoint(**flags.keywords(args))
    summary = f"Saved {args.destination}: latent size {config.latent_size}, injection {config.injection}."
    return Result(json.loads(config.to_json_string()), [summary])
