"""`optimus-hf export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..exporting import export_model
from . import flags
from .output import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DST", help="the folder to write")
    parser.add_argument("--model", help=flags.MODEL_HELP)
    parser.add_argument(
        "--sentence-transformers", action="store_true", help="write the encoder alone, for SentenceTransformer to open"
    )
    flags.add_storage(parser)


def run(args: Namespace) -> Result:
    size, folder = export_model(**flags.keywords(args)), Path(args.destination).expanduser()
    kind = "a delta, which needs its backbones to load" if args.delta else "a whole model, which loads offline"
    kind = "the encoder, for sentence-transformers" if args.sentence_transformers else kind
    return Result({"folder": str(folder), "bytes": size}, [f"Saved {folder} ({size / 1e6:,.1f} MB): {kind}."])
