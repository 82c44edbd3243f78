"""Measure one job of a model. It prints JSON, and on standard error what the model wrote, to be read.

    python -m benchmarks.jobs edits DATA > benchmarks/results/job_edits.json

DATA holds the folders snli, common_voice, glue, prose/broad and prose/intents.
"""

import argparse
import json
from importlib import import_module
from pathlib import Path

from optimus_hf import LatentSpace

from ..faithful.prose import HALVES

JOBS = ("round_trips", "edits", "variations", "augmentation", "embedding", "samples", "agreement")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="general-english")
    parser.add_argument("--half", choices=HALVES, default="final", help="tuning reads no test text")
    args = parser.parse_args()
    space = LatentSpace.from_pretrained(args.model)
    space.quiet = True
    figures = import_module(f".{args.job}", __package__).measure(space, args.data, args.half)
    print(json.dumps({"model": Path(args.model).name, "half": args.half, **figures}, indent=1))


if __name__ == "__main__":
    main()
