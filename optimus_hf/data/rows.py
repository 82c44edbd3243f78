"""What every format's reader is told, what it hands back, and the limits that it keeps to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple


class Columns(NamedTuple):
    """All the values of a row by name, and which names hold its text and its label."""

    values: dict[str, Any]
    text: str
    label: str | None = None


# The line or row; its text, label and pair as the file has them; and all its columns, if they were asked for.
Record = tuple[int, str, str | None, str | None, Columns | None]
Part = tuple[str, str, Iterator[Record]]  # a table's name, "line" or "row", and its records

MAX_RECORD = 1_000_000
FENCE = re.compile(r"^ *```\w* *$", re.MULTILINE)  # around text that was pasted from Markdown
FORMATS = "Save it as text with one sentence a line, CSV, TSV, JSON, JSON Lines, Parquet or xlsx."

_MAX_EXPANSION = 100  # real text is packed less than tenfold
_ALWAYS_UNPACKED = 2_000_000
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    split: str | None = None  # this and the next choose within a Hub dataset
    dataset_config: str | None = None
    documents: bool = False  # keep the line breaks inside a record, and expect paragraphs
    wrapped: bool = False  # in such documents, only an empty line ends a paragraph
    pair_column: str | None = None  # a second text that every row must have
    examples: bool = False  # every row is a source and its target, whose columns need not be named
    paragraphs: bool = False  # a row may hold several sentences
    all_columns: bool = False  # fill in `Row.columns`, unless the file is plain text

    @property
    def has_pairs(self) -> bool:
        return bool(self.pair_column or self.examples)

    @property
    def names_columns(self) -> bool:
        return bool(self.text_column or self.label_column or self.has_pairs)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    text: str
    label: str | None = None
    source: str = ""
    unit: str = "line"  # "row" in a format that has no lines
    pair: str | None = None
    columns: Columns | None = None

    @property
    def place(self) -> str:
        return f"{self.source}, {self.unit} {self.line:,}".removeprefix(", ")


def too_long(place: str) -> ValueError:
    return ValueError(f"{place} is longer than the limit of 1 MB for one record. Break it into lines or rows.")


def check_expansion(packed: int, unpacked: int, remedy: str) -> None:
    if unpacked > _MAX_EXPANSION * packed + _ALWAYS_UNPACKED:
        raise ValueError(f"it unpacks to over {_MAX_EXPANSION} times its size, as ordinary text never does. {remedy}")


def printable(text: str) -> str:
    """With the characters that a terminal would obey written as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
