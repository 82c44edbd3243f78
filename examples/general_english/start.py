"""Saves everyday-english with the objective that general-english continues from."""

import argparse

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor

SOURCE = "everyday-english"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination")
    args = parser.parse_args()
    model = OptimusForVAE.from_pretrained(SOURCE, regularizers=["blur"], logvar_offset=-3.0)
    LatentSpace(model, OptimusProcessor.from_pretrained(SOURCE)).save_pretrained(args.destination)


if __name__ == "__main__":
    main()
