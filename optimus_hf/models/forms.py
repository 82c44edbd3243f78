"""Words that know which form they are, so that code written for sentences carries a CVAE's conditions along."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

TENSES = ("base", "third", "progressive", "past")
PAIRS = ("self", "any")


class Form(str):
    """A word with the name of its condition."""

    condition: str

    def __new__(cls, word: str, condition: str) -> "Form":
        form = super().__new__(cls, word)
        form.condition = condition
        return form

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self.condition

    def strip(self, chars: str | None = None, /) -> "Form":
        return Form(super().strip(chars), self.condition)


def with_conditions(words: list[str], conditions: Any) -> list[str]:
    """`words` as forms, given one condition each or one for all. `None` leaves them as they are."""
    if conditions is None:
        return words
    return [Form(word, name) for word, name in zip(words, one_each(conditions, len(words)), strict=True)]


def one_each(conditions: Any, count: int) -> list[str]:
    if isinstance(conditions, str) or not isinstance(conditions, Iterable):
        return [conditions] * count
    if len(names := list(conditions)) != count:
        raise ValueError(f"Got {len(names)} conditions for {count} rows. Pass one each, or a single name.")
    return names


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
