"""A grid of cells, from a CSV or TSV file or a worksheet: finding its header, and the records under it."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count

from .columns import (
    are_phrases,
    choose_columns,
    headerless_columns,
    heads_a_table,
    is_sentence,
    names_the_text,
    no_text_column,
)
from .rows import FENCE, MAX_RECORD, Columns, ReadOptions, Record

logger = logging.getLogger(__name__)

Cells = tuple[int, list[str]]  # with the line or row on which they start

TITLE_ROWS = 20  # how far down the header may be

_SAMPLE_ROWS = 1000
_NAME = re.compile(r"#|[^\W\d][\w-]*( [\w-]+)?")  # of a column


def table_records(grid: Iterator[Cells], options: ReadOptions, name: str, unit: str = "line") -> Iterator[Record]:
    sample = sample_of(grid)
    filled = [(line, trimmed(cells)) for line, cells in sample if not is_blank(cells)]
    if not filled:
        return
    rows = [cells for _, cells in filled]
    start, header = find_header(rows, options), None
    if start is None and not options.names_columns and (found := headerless_columns(rows)):
        (text, label, pair), width, first = found, len(rows[0]), filled[0][0]
        labelled = "" if label is None else f" and column {label + 1} as its label"
        logger.warning(f"{name} has no header, so column {text + 1} is read as the text{labelled}.")
    elif start is None and _are_bare_examples(rows, options):
        (text, label, pair), width, first = (0, None, 1), 2, filled[0][0]
        logger.warning(f"{name} has no header, so each row is read as a pair, from {rows[0][0]!r} to {rows[0][1]!r}.")
    else:
        if start is None and not _is_named_column(rows):
            line, names = max(filled[:TITLE_ROWS], key=lambda row: sum(map(bool, row[1])))
            raise ValueError(f"{unit} {line:,}: {no_text_column(names, options)}")
        line, header = filled[start or 0]
        (text, label, pair), width, first = choose_columns(header, options, name), len(header), line + 1
        if start:
            logger.warning(f"{name}: skipped {start} {unit}(s) above the header, which is on {unit} {line}.")

    names = _distinct(header or ["text" if index == text else "label" for index in range(width)])
    for line, cells in chain(sample, grid):
        if line < first:
            continue
        if not cells:
            yield line, "", None, None, None
            continue
        if len(cells) != width or "```" in cells[0]:
            cells = _fitted(cells, width, text, f"{unit} {line:,}")
        # Files that were joined repeat the header.
        if header is None or cells[text].lstrip("\ufeff") != header[text] or cells[1:] != header[1:]:
            columns = None
            if options.all_columns:
                values = dict(zip(names, cells, strict=True))
                columns = Columns(values, names[text], None if label is None else names[label])
            its_label, its_pair = None if label is None else cells[label], None if pair is None else cells[pair]
            yield line, cells[text], its_label, its_pair, columns


def sample_of(grid: Iterator[Cells]) -> list[Cells]:
    """Takes the first rows, by which the rest is understood."""
    sample, size, filled = [], 0, 0
    for line, cells in grid:
        size += 8 * (len(cells) + 1) + sum(map(len, cells))
        filled += not is_blank(cells)
        if filled:
            sample.append((line, cells))
        if filled == _SAMPLE_ROWS or (filled and size > 4 * MAX_RECORD):
            break
    return sample


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The index of the row that names the text column."""
    if options.examples:
        return _examples_header(rows[: 2 * TITLE_ROWS], options)
    widest = 0
    for index, row in enumerate(rows[:TITLE_ROWS]):
        cells = [cell for cell in row if cell.strip()]
        if names_the_text(cells, options):
            below = [cell for row in rows[index + 1 : index + 2] for cell in row if cell.strip()]
            if len(cells) == 1 and names_the_text(below, options):  # a title such as "Sentences"
                return index + 1
            return index if widest < max(2, len(cells)) or heads_a_table(rows, index, options) else None
        widest = max(widest, len(cells))
    return None


def is_blank(cells: list[str]) -> bool:
    joined = "".join(cells)
    return not joined.strip() or bool(FENCE.fullmatch(joined))


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets a number, as in pandas."""
    found: dict[str, None] = {}
    for name in names:
        found[next(new for new in chain([name], (f"{name}.{n}" for n in count(1))) if new not in found)] = None
    return list(found)


def _examples_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row that names the source and the target, or else a first row of names such as "present" and "past"."""
    for index, row in enumerate(rows[:TITLE_ROWS]):
        if names_the_text(row, options):
            return index
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    index = next((index for index, cells in enumerate(filled[:TITLE_ROWS]) if len(cells) > 1), -1)
    if index < 0 or not all(map(_NAME.fullmatch, filled[index])):
        return None
    if not (below := filled[index + 1 :]):
        return index
    if 2 * sum(len(cells) >= len(filled[index]) for cells in below) <= len(below):
        return None
    is_text = is_sentence if " " in "".join(filled[index]) else lambda cell: are_phrases([cell])
    return index if 2 * sum(any(map(is_text, cells)) for cells in below) > len(below) else None


def _are_bare_examples(rows: list[list[str]], options: ReadOptions) -> bool:
    """Two columns of texts, of which neither is a column of labels or of row numbers."""
    if not options.examples or options.text_column or options.pair_column or len(rows[0]) != 2:
        return False
    sources, targets = zip(*(row for row in rows if len(row) == 2), strict=True)
    return are_phrases(sources) == are_phrases(targets)


def _is_named_column(rows: list[list[str]]) -> bool:
    """One word, above a lone column of more than words."""
    texts = [cells[0] for cells in rows]
    one_word = [bool(re.fullmatch(r"[\w.-]*\w", text.strip())) for text in texts[:2]]
    return max(map(len, rows)) == 1 and one_word == [True, False] and are_phrases(texts[1:])


def _fitted(cells: list[str], width: int, text: int, place: str) -> list[str]:
    if is_blank(cells):
        return [""] * width
    if (filled := len(trimmed(cells))) > width:
        raise ValueError(
            f"{place} has {filled} cells, and the table has {width} column(s). Give every column a name, and put "
            "quotes around any text that holds the separator."
        )
    if text and len(cells) < width:  # the text may have slid to the left
        raise ValueError(f"{place} has {len(cells)} cell(s), and the table has {width} columns. Fill it in.")
    return cells[:width] + [""] * (width - len(cells))
