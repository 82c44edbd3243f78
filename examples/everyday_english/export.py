"""Saves a finished run as a quantized delta whose card carries the data's credits and licence.

python export.py run everyday-english
"""

import argparse
import os

from optimus_hf import LatentSpace

CREDITS = {
    "data": "SNLI (Bowman et al., 2015) and WikiSplit (Botha et al., 2018), CC BY-SA 4.0; Mozilla Common Voice, CC0",
    "metadata": {"license": "cc-by-sa-4.0", "language": ["en"], "datasets": ["stanfordnlp/snli"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the output folder of train.sh")
    parser.add_argument("destination", help="a new folder")
    args = parser.parse_args()
    if os.path.exists(args.destination):
        parser.error(f"{args.destination} already exists. Choose another name.")
    space = LatentSpace.from_pretrained(args.run, device="cpu")
    if not space.model.config.training_run:
        parser.error(f"{args.run} is not a finished run. Pass the output folder of train.sh, once that has ended.")
    space.model.config.training_run |= CREDITS
    space.save_pretrained(args.destination, delta=True, quantize=True)


if __name__ == "__main__":
    main()
