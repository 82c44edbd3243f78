"""Copies a finished run's model alone, in float16, with the data's credit and licence in its card.

python export.py run/all english-tenses
"""

import argparse
from pathlib import Path

from optimus_hf import LatentSpace
from optimus_hf.saving.stub import remove_stub

CREDITS = {
    "data": "verbs of LemmInflect (Brad Jascob; MIT), derived from the NIH SPECIALIST Lexicon, and splices of them",
    "metadata": {"license": "apache-2.0", "language": ["en"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a model that train.sh wrote")
    parser.add_argument("destination", type=Path, help="a new folder")
    args = parser.parse_args()
    if args.destination.exists():
        parser.error(f"{args.destination} already exists. Choose another name.")
    space = LatentSpace.from_pretrained(args.run, device="cpu")
    if not space.model.config.training_run:
        parser.error(f"{args.run} is not a finished run. Pass a model of train.sh, once that has ended.")
    space.model.config.training_run |= CREDITS
    space.model.half()  # which halves the file. It loads as float32.
    space.save_pretrained(args.destination)
    remove_stub(args.destination)


if __name__ == "__main__":
    main()
