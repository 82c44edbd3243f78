"""A user's file as the rows that a model can read."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .forms import FormTable, read_forms
from .loading import ReadOptions, Row, read_rows

logger = logging.getLogger(__name__)

FILE_OPTIONS = ("text_column", "label_column", "encoding", "split", "dataset_config", "header")

_SPLIT = "Split such rows into sentences with `optimus-hf split`"


@dataclass(frozen=True)
class Reader(ReadOptions):
    """Reads either kind of file, and refuses the options of the other."""

    header: bool | None = None

    def rows(self, path: str) -> list[Row]:
        if self.header is not None:
            raise ValueError("--header applies to a CVAE's table of forms. Leave it out for sentences.")
        return read_rows(path, self)

    def table(self, path: str, conditions: list[str] | None) -> FormTable:
        if self.split or self.dataset_config:
            raise ValueError("A table of forms is a file, not a Hub dataset. Leave out --split and --dataset-config.")
        if self.names_columns:
            raise ValueError("A table of forms has no text or label column. Leave out --text-column, --label-column.")
        return read_forms(path, conditions, self.header, self.encoding)


def fitting_rows(
    rows: list[Row], source: str, processor: Any, drop_long: bool | None, limit: int | None = None
) -> list[Row]:
    """The rows that the model can read whole. `drop_long` is `None` for a command without that flag."""
    limit = limit or processor.max_length
    lengths = processor.count_tokens([row.text for row in rows])
    fitting = [row for row, length in zip(rows, lengths, strict=True) if length <= limit]
    if len(fitting) == len(rows):
        return rows
    first = next(row for row, length in zip(rows, lengths, strict=True) if length > limit)
    problem = _too_long(source, f"{len(rows) - len(fitting):,} row(s)", limit, first, rows[0].source != rows[-1].source)
    if drop_long and fitting:
        logger.warning(f"{problem} They are left out.")
        return fitting
    alternative = ", or pass --drop-long to leave them out" if drop_long is False and fitting else ""
    raise ValueError(f"{problem} {_SPLIT}{alternative}.")


def check_fit(chunks: Iterable[list[Row]], source: str, processor: Any, limit: int, are_split: bool = False) -> None:
    """Refuses what `fitting_rows` does, a chunk at a time. If they `are_split`, each row is one sentence of a text."""
    count, first, sources = 0, None, set[str]()
    for rows in chunks:
        sources.update(row.source for row in rows)
        lengths = processor.count_tokens([row.text for row in rows])
        if long := [row for row, length in zip(rows, lengths, strict=True) if length > limit]:
            count, first = count + len(long), first or long[0]
    if first is not None:
        what, remedy = ("sentence(s)", "Shorten them, or break them in two") if are_split else ("row(s)", _SPLIT)
        problem = _too_long(source, f"{count:,} {what}", limit, first, len(sources) > 1)
        raise ValueError(f"{problem} {remedy}.")


def _too_long(source: str, counted: str, limit: int, first: Row, among_files: bool) -> str:
    within = f" of {first.source}" if among_files else ""
    return (
        f"{source}: {counted} too long for the limit of {limit} tokens, "
        f"the first on {first.unit} {first.line:,}{within} ({first.text[:30]!r}…)."
    )
