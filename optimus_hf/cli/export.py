"""`optimus-hf export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..checkpoints.loading import load_pretrained
from ..models.base import check_storage
from ..saving.folders import save_model
from ..saving.sources import locate
from .checkpoints import overwriting
from .destinations import check_model_folder
from .options import MODEL_HELP
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DST", help="the folder to write")
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--delta", action="store_true", help="keep only what differs from the pretrained backbones")
    parser.add_argument("--quantize", action="store_true", help="store the delta in 8 bits, at a quarter of the size")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in DST")


def run(args: Namespace) -> Result:
    check_storage(args.delta, args.quantize)
    if not args.destination:
        raise ValueError("DST is empty. Name a folder to save the model in.")
    destination = Path(args.destination).expanduser()
    if destination.resolve() == Path(locate(args.model)).resolve():
        raise ValueError(f"{destination} is the model itself. Choose a new folder for DST.")
    check_model_folder(destination, args.overwrite)
    model, processor = load_pretrained(args.model, device="cpu")
    overwrite = overwriting(destination, locate(args.model))
    size = save_model(destination, model, processor, overwrite=overwrite, delta=args.delta, quantize=args.quantize)
    kind = "a delta, which needs its backbones to load" if args.delta else "a whole model, which loads offline"
    return Result({"folder": str(destination), "bytes": size}, [f"Saved {destination} ({size / 1e6:,.1f} MB): {kind}."])
