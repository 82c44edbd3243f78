"""Saves a finished run as a quantized delta whose card carries the data's credits and licence.

python export.py second everyday-english --prior corpus.txt
"""

import argparse
import os
from pathlib import Path

from optimus_hf import LatentSpace, fit_prior

CREDITS = {
    "data": "SNLI (Bowman et al., 2015) and WikiSplit (Botha et al., 2018), CC BY-SA 4.0; Mozilla Common Voice, CC0",
    "earlier_data": None,  # both runs have these sources
    "metadata": {"license": "cc-by-sa-4.0", "language": ["en"], "datasets": ["stanfordnlp/snli"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the output folder of train.sh or train_long.sh")
    parser.add_argument("destination", help="a new folder")
    parser.add_argument("--prior", type=Path, help="fit the prior to this file, from build_corpus.py")
    args = parser.parse_args()
    if os.path.exists(args.destination):
        parser.error(f"{args.destination} already exists. Choose another name.")
    if args.prior and not args.prior.is_file():
        parser.error(f"{args.prior} is not a file. Pass the output of build_corpus.py.")
    space = LatentSpace.from_pretrained(args.run, device="cpu")
    run = space.model.config.training_run
    if not run:
        parser.error(f"{args.run} is not a finished run. Pass a training script's output folder, once that has ended.")
    if args.prior:
        fit_prior(space.model, space.processor, args.prior.read_text("utf-8-sig").splitlines())
    run |= CREDITS | {"continued_from": run["continued_from"] and "the recipe's first run"}
    space.save_pretrained(args.destination, delta=True, quantize=True)


if __name__ == "__main__":
    main()
