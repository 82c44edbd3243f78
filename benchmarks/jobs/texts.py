"""The sentences of each half, and showing what became of them."""

import sys
from collections.abc import Iterable
from pathlib import Path

from ..faithful.prose import set_aside

EVERYDAY = ("snli", "common_voice")


def prose(data: Path, half: str, each: int) -> dict[str, list[str]]:
    return set_aside(data / "prose/broad", half, each)


def everyday(data: Path, half: str) -> dict[str, list[str]]:
    split = "valid.txt" if half == "tuning" else "test.txt"
    return {name: (data / name / split).read_text("utf-8").splitlines() for name in EVERYDAY}


def show(title: str, rows: Iterable[Iterable[str]]) -> None:
    print(f"# {title}", *("\n    ".join(row) for row in rows), sep="\n", file=sys.stderr)
