"""The lines of a CSV or TSV file -> a grid of cells."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

from .columns import is_sentence, names_the_text
from .rows import MAX_RECORD, ReadOptions
from .tables import TITLE_ROWS, Cells, find_header

logger = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
# A spreadsheet quotes a whole cell, and doubles the quotes inside it.
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *+"(?:[^"\t]|"")*+" *+(?![^\t\n])')


def read_cells(
    lines: Iterator[str], head: Sequence[str], likeliest: str, options: ReadOptions, name: str
) -> Iterator[Cells]:
    """`head` is the first lines with content. The delimiter is the one that sets the text column's name apart."""
    first = 1
    if found := _named_header(head, likeliest + _DELIMITERS, options):
        header, delimiter = head[found[0]], found[1]
        for title in takewhile(header.__ne__, lines):  # a title's quotes follow no rule
            yield first, [title.strip(_DELIMITERS + " ")]
            first += 1
        lines = chain([header], lines)
        if delimiter == "," and "," not in header and _commas_are_text(head[found[0] + 1 :]):
            delimiter = ";"  # where that is the separator, a spreadsheet puts no quotes around a comma
    else:
        delimiter = _sniffed(head, likeliest)
    yield from _read_tsv(lines, first, name) if delimiter == "\t" else _parse(lines, first, delimiter, True, name)


def is_csv(head: Sequence[str], options: ReadOptions) -> bool:
    """Whether these lines, from a file whose name does not say, are a header and its rows."""
    if found := _named_header(head, _DELIMITERS, options):
        start, delimiter = found
    elif names := re.fullmatch(r"\w+([,;])\w[\w,;]*", head[0].strip()):
        return len(head) > 1 and all(names[1] in line for line in head)
    else:
        return False
    header, rows = head[start], head[start + 1 :]
    cells = [cell.strip() for cell in header.split(delimiter)]
    if len(cells) == 1 or any(map(is_sentence, cells)):
        return False
    fitting = sum(_width(row, delimiter) == len(cells) for row in rows)
    return (start == 0 and " " not in header.strip()) or 2 * fitting > len(rows)


def looks_like_csv(head: Sequence[str]) -> bool:
    """Whether every line has the same number of cells, and the first has no space after its separators."""
    return len(head) > 1 and any(
        f"{delimiter} " not in head[0]
        and (width := _width(head[0], delimiter)) > 1
        and all(_width(line, delimiter) == width for line in head[:TITLE_ROWS])
        for delimiter in ",;"
    )


def _width(line: str, delimiter: str) -> int:
    return re.sub(r'"[^"]*"', "", line).count(delimiter) + 1


def _named_header(head: Sequence[str], delimiters: str, options: ReadOptions) -> tuple[int, str] | None:
    found = []
    for delimiter in dict.fromkeys(delimiters):
        rows = [[cell.strip().strip('"') for cell in line.split(delimiter)] for line in head[:TITLE_ROWS]]
        if any(names_the_text(cells, options) for cells in rows) and (index := find_header(rows, options)) is not None:
            found.append((index, delimiter))
    if not found:
        return None
    top = min(index for index, _ in found)  # a title such as "Sentences" yields to a header just under it
    wide = [(index, delimiter) for index, delimiter in found if index <= top + 1 and delimiter in head[index]]
    return min(wide or found, key=lambda pair: pair[0])


def _commas_are_text(rows: Sequence[str]) -> bool:
    bare = [row for row in rows if _width(row, ",") > 1]
    return bool(bare) and not any(re.search(r"\D,\S|,\s*\w*\s*$", row) for row in bare)


def _sniffed(head: Sequence[str], likeliest: str) -> str:
    sample = "\n".join(head[len(head) // 2 :][:TITLE_ROWS])[:4000]  # below any title
    try:
        return csv.Sniffer().sniff(sample, "\t" if likeliest == "\t" and "\t" in sample else _DELIMITERS).delimiter
    except csv.Error:  # one column
        return likeliest


def _read_tsv(lines: Iterator[str], first: int, name: str) -> Iterator[Cells]:
    """Most TSV files have no quoting, and a quote in them is text. Those from spreadsheets have none out of place."""
    quoted, unquoted_any, joined_any = True, False, False
    for window in _windows(lines):
        text = "\n".join(window)
        if quoted and '"' in text:
            cells = _QUOTED_CELL.findall(text)
            quoted = sum(cell.count('"') for cell in cells) == text.count('"')
            if not quoted and (unquoted_any or any('""' in cell.strip()[1:-1] for cell in cells)):
                logger.warning(
                    f"{name}: some cells are quoted as by a spreadsheet, but other quotes are out of place, so from "
                    f"line {first:,} on every quote is kept as text. If that is wrong, save it as CSV."
                )
            if quoted and not joined_any and (cell := next((cell for cell in cells if "\n" in cell), None)):
                joined_any, line = True, first + text.count("\n", 0, text.index(cell))
                last = line + cell.count("\n")
                logger.warning(f"{name}: lines {line:,} to {last:,} are in one pair of quotes, so they are one row.")
            unquoted_any = True
        yield from _parse(window, first, "\t", quoted, name)
        first += len(window)


def _windows(lines: Iterator[str]) -> Iterator[list[str]]:
    """Runs of lines that are long enough to judge their quoting by, and do not end inside a quoted cell."""
    window, size, quotes = [], 0, 0
    for line in lines:
        window.append(line)
        size += len(line) + 1
        quotes += line.count('"')
        if size > MAX_RECORD * (1 + quotes % 2):
            yield window
            window, size, quotes = [], 0, 0
    yield window


def _parse(lines: Iterable[str], first: int, delimiter: str, quoted: bool, name: str) -> Iterator[Cells]:
    line, size, warned = first, 0, delimiter == "\t"
    closing = re.compile(rf'(?<!")((?:"")*+") +(?={re.escape(delimiter)})')

    def limited() -> Iterator[str]:
        nonlocal size
        for text in lines:
            size += len(text) + 1
            if size > MAX_RECORD + 1:
                raise csv.Error("it is longer than the limit of 1 MB for one record")
            # The parser allows no space after a closing quote.
            yield (closing.sub(r"\1", text) if quoted and '" ' in text else text).rstrip(" ") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(limited(), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            last = first + reader.line_num - 1
            if not warned and last > line and _holds_rows(cells, delimiter):
                warned = True
                logger.warning(f"{name}: lines {line:,} to {last:,} are in one pair of quotes, so they are one row.")
            yield line, cells
            line, size = first + reader.line_num, 0
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line:,} is broken ({error}). Close its quotes, and double any quote inside them."
        ) from None


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of the record would pass for a row, as when a stray quote joins them."""
    return len(cells) > 1 and all(line.count(delimiter) >= len(cells) - 1 for line in delimiter.join(cells).split("\n"))
