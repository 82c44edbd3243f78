"""Mixes everyday sentences with broad prose, for the run that trains the VAE."""

import argparse
import random
from pathlib import Path

from corpora import prose, read_lines

EVERYDAY, EACH_SOURCE = 56_000, 1_800


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("everyday", type=Path, help="long.txt of the recipe of everyday-english")
    parser.add_argument("broad", type=Path, help="the folder of prose")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    corpus = random.Random(0).sample(read_lines(args.everyday), EVERYDAY) + prose(args.broad, 0, EACH_SOURCE)
    with args.output.open("x", encoding="utf-8") as file:
        file.writelines(f"{text}\n" for text in corpus)


if __name__ == "__main__":
    main()
