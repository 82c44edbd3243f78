"""`optimus-hf convert`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..models.optimus.configuration_optimus import INJECTIONS
from ..models.optimus.convert_original import DECODER_TOKENIZER, ENCODER_TOKENIZER, convert_original
from ..saving.folders import save_model
from .checkpoints import overwriting
from .destinations import check_model_folder
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SRC", help="an original checkpoint-N folder")
    parser.add_argument("destination", metavar="DST", help="the folder to write")
    parser.add_argument("--injection", choices=INJECTIONS, default="both", help="as it was trained (default: both)")
    parser.add_argument("--encoder-tokenizer", default=ENCODER_TOKENIZER, help="default: %(default)s")
    parser.add_argument("--decoder-tokenizer", default=DECODER_TOKENIZER, help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in DST")


def run(args: Namespace) -> Result:
    source, destination = Path(args.source).expanduser(), Path(args.destination).expanduser()
    if any(destination.glob("pytorch_model.bin")) or destination.resolve() == source.resolve():
        raise ValueError(f"{destination} is part of an original checkpoint. Choose a new folder for DST.")
    check_model_folder(destination, args.overwrite)
    model, processor = convert_original(source, args.injection, args.encoder_tokenizer, args.decoder_tokenizer)
    save_model(destination, model, processor, overwrite=overwriting(destination, source))
    summary = f"Saved {destination}: latent size {model.config.latent_size}, injection {model.config.injection}."
    return Result(json.loads(model.config.to_json_string()), [summary])
