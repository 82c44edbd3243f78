"""The prose that these benchmarks read: 40,000 sentences to train on, and five sources that no model trains on.

python -m benchmarks.faithful.prose BROAD train.txt
"""

import argparse
import gzip
import random
from pathlib import Path

SET_ASIDE = ("cebab_reviews", "handbook", "wikinews", "wice", "banking77")
HALVES = ("tuning", "final")
TRAINING_SENTENCES = 40_000


def _lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def training_sentences(broad: Path) -> list[str]:
    files = [path for path in sorted(broad.glob("*.txt.gz")) if path.name.split(".")[0] not in SET_ASIDE]
    return random.Random(0).sample([line for path in files for line in _lines(path)], TRAINING_SENTENCES)


def set_aside(broad: Path, half: str, each: int | None = None) -> dict[str, list[str]]:
    """Up to `each` sentences of every source. The files are shuffled, so the head of a half is a fair sample."""
    sources = {}
    for name in SET_ASIDE:
        lines = _lines(broad / f"{name}.txt.gz")
        middle = len(lines) // 2
        sources[name] = (lines[:middle] if half == "tuning" else lines[middle:])[:each]
    return sources


def add_prose_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("broad", type=Path, help="the folder of prose, with one .txt.gz for each source")
    parser.add_argument("--half", choices=HALVES, default="final", help="which half of the set-aside sources")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broad", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    with args.output.open("x", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in training_sentences(args.broad))


if __name__ == "__main__":
    main()
