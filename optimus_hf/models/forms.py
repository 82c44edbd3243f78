"""Words and tables of their forms, as a CVAE reads them."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

TENSES = ("base", "third", "progressive", "past")
PAIRS = ("self", "any")


def check_conditions(conditions: Any) -> list[str]:
    names = list(conditions) if isinstance(conditions, Sequence) and not isinstance(conditions, str) else []
    if not names or not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < len(names):
        raise ValueError(f"conditions must be a list of different names, such as {list(TENSES)}; got {conditions!r}.")
    return names


def folded(word: str) -> str:
    """A word as a CVAE reads it."""
    return unicodedata.normalize("NFC", word.lower())


def cased_like(word: str, example: str) -> str:
    """`word` in capitals, or with a first capital, if `example` is."""
    if example.isupper() and len(example) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if example[:1].isupper() else word


def as_table(table: Any, conditions: Sequence[str], name: str = "table") -> list[list[str]]:
    """Rows of forms, each in the order of `conditions`. A row is a sequence in that order, or a mapping by name."""
    if isinstance(table, str | Mapping) or not isinstance(table, Iterable) or hasattr(table, "iloc"):
        raise ValueError(f"{name} must be a list of rows, each a word's forms; got {type(table).__name__}.")
    rows = []
    for number, row in enumerate(table, 1):
        cells: Any = [row.get(condition) for condition in conditions] if isinstance(row, Mapping) else row
        if isinstance(cells, str) or not isinstance(cells, Collection) or len(cells) != len(conditions):
            raise ValueError(f"Row {number:,} of {name} is {row!r}. Give each row its forms: {', '.join(conditions)}.")
        for condition, cell in zip(conditions, cells, strict=True):
            if not isinstance(cell, str) or not cell.strip():
                raise ValueError(f"Row {number:,} of {name} has no {condition} form. Fill it in, or remove the row.")
        rows.append([folded(cell.strip()) for cell in cells])
    if not rows:
        raise ValueError(f"{name} is empty. Give it at least one row.")
    return rows
