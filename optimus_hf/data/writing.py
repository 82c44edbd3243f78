"""Tables of results, which a spreadsheet opens without running any of them."""

import csv
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..models.sentences import tidy
from ..saving.atomic import replacing_file
from .rows import Columns, Row
from .values import as_text

logger = logging.getLogger(__name__)

ROW_FORMATS = (".csv", ".tsv", ".jsonl", ".txt")

_VALUE = re.compile(r"[$€£(.]*\d[\d\s.,:/%)-]*(e[+-]?\d+|[ap]m)?|true|false", re.IGNORECASE)  # a number, date or time
_CALL = re.compile(r"\s*(=.|[-+@].*[(|!])", re.DOTALL)  # a formula that could do something, unlike the label -1 or +


class Layout:
    """The columns of rows that may come from several files. The first to have a text or a label names that column."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.names: dict[str, None] = {}
        self.text, self.label = "", ""
        for row in rows:
            columns = _columns(row)
            self.text, self.label = self.text or columns.text, self.label or columns.label or ""
            self.names |= dict.fromkeys(self.values(row, None))

    def values(self, row: Row, text: str | None) -> dict[str, Any]:
        columns = _columns(row)
        renamed = {columns.text: self.text, columns.label: self.label}
        try:
            values = {renamed.get(name, name): _plain(value) for name, value in columns.values.items()}
            json.dumps(values, ensure_ascii=False).encode()
        except UnicodeError:
            raise ValueError(f"{row.place} has a column that cannot be written as text. Remove it.") from None
        return values | {self.text: as_text(values[self.text]) if text is None else text}


def write_csv(path: Path, columns: dict[str, list[str]]) -> None:
    with _table(path, tabs=False) as write:
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            write(list(map(kept_as_text, row)))


def write_rows(path: Path, layout: Layout, rows: Iterable[tuple[Row, str | None]]) -> None:
    """Write rows with all their columns, each with its own text or with the one beside it, in one of `ROW_FORMATS`.

    A text file has one text a line or, if there are other columns, is a TSV.
    """
    suffix = path.suffix.lower()
    records = (layout.values(row, text) for row, text in rows)
    if suffix == ".jsonl":
        _write_lines(path, (json.dumps(values, ensure_ascii=False) for values in records))
    elif suffix == ".txt" and len(layout.names) == 1:
        _write_lines(path, (tidy(as_text(values[layout.text])) for values in records))
    else:
        _write_table(path, layout, records, tabs=suffix != ".csv")


def _columns(row: Row) -> Columns:
    return row.columns or Columns({"text": row.text}, "text")


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else as_text(value)


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _write_table(path: Path, layout: Layout, records: Iterable[dict[str, Any]], tabs: bool) -> None:
    """Beside the text, a cell is changed only if a spreadsheet would run it, so that labels and numbers read back."""
    guards = [kept_as_text if name == layout.text else _disarmed for name in layout.names]
    guarded = 0
    with _table(path, tabs) as write:
        write(list(map(_disarmed, layout.names)))
        for values in records:
            cells = [_cell(values.get(name)) for name in layout.names]
            write(safe := [guard(cell) for guard, cell in zip(guards, cells, strict=True)])
            guarded += sum(map(str.__ne__, cells, safe))
    if guarded:
        logger.warning(
            f"{path}: {guarded:,} cell(s) got a ' in front, so that a spreadsheet keeps them as text. A .jsonl file "
            "would hold them unchanged."
        )


@contextmanager
def _table(path: Path, tabs: bool) -> Iterator[Callable[[Sequence[str]], Any]]:
    # Excel needs the byte-order mark to read UTF-8. Where it splits at semicolons, the quotes keep a text whole.
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8" if tabs else "utf-8-sig", newline="") as file:
        if tabs:  # most programs that read a TSV take every tab and line break for the end of a cell
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            yield lambda cells: writer.writerow(re.sub(r"[\t\r\n]+", " ", cell) for cell in cells)
        else:
            yield csv.writer(file, quoting=csv.QUOTE_ALL).writerow


def _cell(value: Any) -> str:
    return repr(value) if isinstance(value, float) else as_text(value)


def kept_as_text(cell: str) -> str:
    formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula or _VALUE.fullmatch(cell.strip()) else cell


def _disarmed(cell: str) -> str:
    return f"'{cell}" if _CALL.match(cell) else cell
