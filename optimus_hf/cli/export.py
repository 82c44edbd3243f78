"""`optimus-hf export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..checkpoints.loading import load_pretrained
from ..models.base import check_storage
from ..models.card import write_card
from ..models.sources import check_is_no_backbone
from .destinations import check_model_folder, staged
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DST", help="the folder to write")
    parser.add_argument("--model", help="a trained model: a folder or a Hub id")
    parser.add_argument("--delta", action="store_true", help="keep only what differs from the pretrained backbones")
    parser.add_argument("--quantize", action="store_true", help="store the delta in 8 bits, at a quarter of the size")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in DST")


def run(args: Namespace) -> Result:
    check_storage(args.delta, args.quantize)
    if not args.destination:
        raise ValueError("DST is empty. Name a folder to save the model in.")
    destination = Path(args.destination).expanduser()
    if args.model and destination.resolve() == Path(args.model).expanduser().resolve():
        raise ValueError(f"{destination} is the model itself. Choose a new folder for DST.")
    check_model_folder(destination, args.overwrite)
    model, processor = load_pretrained(args.model, device="cpu")
    if args.delta:
        check_is_no_backbone(model.config, destination)
    with staged(destination) as staging:
        model.save_pretrained(staging, delta=args.delta, quantize=args.quantize)
        processor.save_pretrained(staging)
        size = sum(path.stat().st_size for path in staging.rglob("*") if path.is_file())
    write_card(destination, model.config, str(destination))
    kind = "a delta, which needs its backbones to load" if args.delta else "a whole model, which loads offline"
    return Result({"folder": str(destination), "bytes": size}, [f"Saved {destination} ({size / 1e6:,.1f} MB): {kind}."])
