"""CSV and TSV tables: finding the header, and the columns of text and labels."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence

logger = logging.getLogger(__name__)

Record = tuple[int, str, str | None]  # line, text, label

TEXT_NAMES = ("text", "sentence", "sentences")
LABEL_NAMES = ("label", "labels")

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # how far down the header may be
# A spreadsheet quotes a whole cell, and doubles the quotes inside it.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"\t]|"")*+"(?![^\t\n])')


def read_table(lines: list[str], delimiter: str, text_column: str | None, label_column: str | None) -> Iterator[Record]:
    """The rows under the header. `delimiter` is the likeliest one; the header decides."""
    first = next((index for index, line in enumerate(lines) if line.strip()), None)
    if first is None:
        return
    # Without a header, the error below lists the cells of the first row.
    start, delimiter = find_header(lines, delimiter + _DELIMITERS, text_column) or (first, delimiter)
    if titles := sum(bool(line.strip(_DELIMITERS + " ")) for line in lines[:start]):
        logger.warning(f"Skipped {titles} line(s) above the header, which is on line {start + 1}.")
    lines = [line.rstrip(" ") for line in lines]  # the parser allows nothing after a closing quote
    # Most TSV files have no quoting, and a quote in them is text. Those from spreadsheets have no quote out of place.
    raw = delimiter == "\t" and '"' in _QUOTED_CELL.sub("", "\n".join(lines[start:]))
    reader = csv.reader(
        (line + "\n" for line in lines[start:]),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if raw else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = start + 1
    try:
        header = _trimmed(next(reader))
        text_index, label_index = choose_columns(header, text_column, label_column)
        line = start + reader.line_num + 1
        for cells in reader:
            if len(_trimmed(cells)) > len(header):
                raise ValueError(
                    f"line {line:,} has {len(_trimmed(cells))} cells, and the header has {len(header)}. "
                    f"Put quotes around any text that holds {delimiter!r}."
                )
            if text_index and _trimmed(cells) and len(cells) < len(header):  # the text may have slid to the left
                raise ValueError(
                    f"line {line:,} has {len(cells)} cell(s), and the header has {len(header)}. Fill it in."
                )
            if delimiter == "\t" and start + reader.line_num > line:
                logger.warning(f"Lines {line:,} to {start + reader.line_num:,} are in one pair of quotes: one row.")
            cells += [""] * (len(header) - len(cells))
            if _trimmed(cells) != header:  # files joined end to end repeat it
                yield line, cells[text_index], None if label_index is None else cells[label_index]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line:,} is broken ({error}). Close its quotes, and double any quote inside them."
        ) from None


def choose_columns(names: Sequence[str], text_column: str | None, label_column: str | None) -> tuple[int, int | None]:
    """The positions of the text column and the label column. Case and spaces around a name do not matter."""
    listed = ", ".join(repr(name[:40]) for name in names[:20])
    texts = _matches(names, [text_column] if text_column else TEXT_NAMES)
    labels = _matches(names, [label_column] if label_column else LABEL_NAMES)
    if len(texts) > 1:
        raise ValueError(f"more than one of the columns {listed} could be the text. Name one with --text-column.")
    if not texts:
        raise ValueError(
            f"no column is called {text_column or TEXT_NAMES[0]!r}; the columns are {listed}. Name one with "
            "--text-column or, if these are not names, add a header."
        )
    if len(labels) > 1 or (label_column and not labels):
        raise ValueError(f"which of the columns {listed} holds the labels is unclear. Name one with --label-column.")
    return texts[0], labels[0] if labels else None


def find_header(lines: Sequence[str], delimiters: str, text_column: str | None) -> tuple[int, str] | None:
    """The index of the line that names the text column, and the first of `delimiters` that sets that name apart.

    Lines above it must be titles, with fewer cells. Otherwise it is a row whose value happens to be "text".
    """
    widest = dict.fromkeys(delimiters, 0)
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in widest:
            cells = [cell.strip().strip('"') for cell in line.split(delimiter) if cell.strip()]
            if _matches(cells, [text_column] if text_column else TEXT_NAMES):
                return (index, delimiter) if widest[delimiter] < max(2, len(cells)) else None
            widest[delimiter] = max(widest[delimiter], len(cells))
    return None


def _matches(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    exact = [index for index, name in enumerate(names) if name in wanted]
    folded = [name.strip().casefold() for name in wanted]
    return exact or [index for index, name in enumerate(names) if name.strip().casefold() in folded]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
