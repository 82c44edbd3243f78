"""Joins SNLI, Common Voice and short Wikipedia sentences into the shipped model's training file.

Each folder holds train.txt, valid.txt and test.txt in UTF-8, one sentence a line. README.md says where they come from.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

WIKIPEDIA_WORDS = 16
# WikiSplit is tokenized, and these are the marks that joining its words again leaves badly spaced.
BADLY_JOINED = re.compile(r" [-,'] |[\"()]")


def read(path: Path) -> list[str]:
    return [" ".join(line.split()) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def key(sentence: str) -> str:
    """Sentences that differ only in case, spacing or punctuation count as one."""
    return "".join(filter(str.isalnum, sentence.lower()))


def held_out_keys(*folders: Path) -> set[str]:
    return {key(text) for folder in folders for split in ("valid", "test") for text in read(folder / f"{split}.txt")}


def build(snli: Path, common_voice: Path, wikipedia: Path) -> list[str]:
    seen = held_out_keys(snli, common_voice, wikipedia)
    encyclopaedic = read(wikipedia / "train.txt")
    short = [text for text in encyclopaedic if len(text.split()) <= WIKIPEDIA_WORDS and not BADLY_JOINED.search(text)]
    corpus = []
    for text in read(snli / "train.txt") + read(common_voice / "train.txt") + short:
        if key(text) not in seen:
            seen.add(key(text))
            corpus.append(text)
    return corpus


def write(parser: argparse.ArgumentParser, output: Path, builder: Callable[[], list[str]]) -> None:
    try:
        corpus = builder()
        with output.open("x", encoding="utf-8") as file:
            file.writelines(f"{text}\n" for text in corpus)
    except (OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    print(f"Wrote {len(corpus):,} sentences to {output}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("snli", "common_voice", "wikipedia", "output"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    write(parser, args.output, lambda: build(args.snli, args.common_voice, args.wikipedia))


if __name__ == "__main__":
    main()
