"""Builds the file of the second run, which leans towards long sentences. README.md gives the rules and the reason."""

import argparse
import random
import re
from pathlib import Path

from build_corpus import build, held_out_keys, key, read, write

SHORT_WORDS, LONG_WORDS = 8, 13
JOINTS = (" and", " while", " as", ", and", " when", " but")
UNREADABLE = re.compile(r"<unk>|[\"`&()]|''")


def recased(text: str) -> str:
    """A lower-cased, tokenized sentence as it was probably typed."""
    text = re.sub(r" (?=[.,!?;:']|n't)", "", text)
    return text[0].upper() + text[1:]


def joined(first: str, second: str, joint: str) -> str:
    return f"{first.rstrip('.!? ')}{joint} {second[0].lower()}{second[1:]}"


def build_long(snli: Path, common_voice: Path, wikipedia: Path, lower_case: Path | None = None) -> list[str]:
    generator = random.Random(0)
    held_out = held_out_keys(snli, common_voice, wikipedia)
    extra = [recased(text) for text in read(lower_case) if not UNREADABLE.search(text)] if lower_case else []
    captions = set(read(snli / "train.txt") + extra)
    sentences = {key(text): text for text in extra + build(snli, common_voice, wikipedia)}
    corpus, to_join = [], []
    for text in sentences.values():
        words = len(text.split())
        if words > SHORT_WORDS or generator.random() < 1 / 3:
            corpus += [text] * (2 if words >= LONG_WORDS and text in captions else 1)
        elif text in captions:
            to_join.append(text)
    generator.shuffle(to_join)
    corpus += [joined(*pair, generator.choice(JOINTS)) for pair in zip(to_join[::2], to_join[1::2], strict=False)]
    return [text for text in corpus if key(text) not in held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("snli", "common_voice", "wikipedia", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--lower-case", type=Path, help="more SNLI sentences, from a copy that has lost their capitals")
    args = parser.parse_args()
    write(parser, args.output, lambda: build_long(args.snli, args.common_voice, args.wikipedia, args.lower_case))


if __name__ == "__main__":
    main()
