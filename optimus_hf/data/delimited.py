"""The lines of a CSV or TSV file -> a grid of cells."""

import csv
import importlib.util
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

import regex  # for possessive quantifiers, which Python 3.10 lacks

from .columns import headerless_columns, is_sentence
from .rows import MAX_RECORD, ReadOptions
from .tables import TITLE_ROWS, Cells, find_header

logger = logging.getLogger(__name__)

# The parser's limit on a cell's size belongs to its module, so ours is set in an instance that nobody else uses.
_spec: Any = importlib.util.find_spec("_csv")
_spec.loader.exec_module(_parser := importlib.util.module_from_spec(_spec))
_parser.field_size_limit(8 * MAX_RECORD)

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a delimiter that splits no text
# A spreadsheet quotes a whole cell, and doubles the quotes inside it.
_QUOTED_CELL = regex.compile(r'(?<![^\t\n]) *+"(?:[^"\t]|"")*+" *+(?![^\t\n])')
_ESCAPED = regex.compile(r'(^|[,;\t|])("[^",;]*+([,;]|"")([^"]|"")*+"|"\w+")([,;\t|]|$)')  # as only a program quotes


def read_cells(
    lines: Iterator[str], head: Sequence[str], likeliest: str, options: ReadOptions, name: str
) -> Iterator[Cells]:
    """`head` is the first lines with content. The delimiter is the one that sets the text column's name apart."""
    found, first = _named_header(head, likeliest + _DELIMITERS, options), 1
    start, delimiter = found or (0, _sniffed(head, likeliest))
    for title in takewhile(head[start].__ne__, lines):  # a title's quotes follow no rule
        yield first, [title.strip(_DELIMITERS + " ")]
        first += 1
    if delimiter != "\t" and not options.examples and _is_one_column(head[start:], delimiter, bool(found), first):
        delimiter = _ONE_COLUMN
    trusted = delimiter != _ONE_COLUMN and any(map(_ESCAPED.search, head[start:]))
    lines, warned = chain([head[start]], lines), False
    for line, run, quoted in _runs(lines, first, name) if delimiter == "\t" else [(first, lines, True)]:
        for first, last, cells in _parse(run, line, delimiter, quoted):
            if last > first and not (options.documents and len(cells) == 1):
                joined = f"lines {first:,} to {last:,} are in one pair of quotes"
                if _holds_rows(cells, delimiter, trusted, joined) and not warned:
                    warned = True
                    logger.warning(f"{name}: {joined}, so they are one row.")
            yield first, cells


def split_cells(line: str, delimiter: str) -> list[str]:
    return next(_parser.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def is_csv(head: Sequence[str], options: ReadOptions, name: str) -> bool:
    """Whether these lines, from a file whose name does not say, are a header and its rows."""
    found = _named_header(head, _DELIMITERS, options)
    start, delimiter = found or (0, _sniffed(head, ","))
    names, *rows = _parser.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
    fitting, terse = sum(len(row) == len(names) for row in rows), start == 0 and not re.search(r"\S \S", head[0])
    if len(names) == 1 or (found and any(map(is_sentence, names))):
        return False
    if found:
        return terse or 2 * fitting > len(rows)
    if rows and terse and all(map(str.isidentifier, head[0].strip().split(delimiter))) and min(map(len, rows)) > 1:
        return True
    if 0 < fitting == len(rows) and f"{delimiter} " not in head[0]:
        logger.warning(
            f"{name}: each line is read as a sentence, {head[0][:60]!r} too. If it is a table, name it .csv."
        )
    return False


def _named_header(head: Sequence[str], delimiters: str, options: ReadOptions) -> tuple[int, str] | None:
    found = [
        (index, delimiter)
        for delimiter in dict.fromkeys(delimiters)
        if (index := find_header([split_cells(line, delimiter) for line in head[: 2 * TITLE_ROWS]], options))
        is not None
    ]
    # A title such as "Sentences" yields to a header just under it.
    return min(found, key=lambda pair: pair[0] - 1.5 * (pair[1] in head[pair[0]]), default=None)


def _sniffed(head: Sequence[str], likeliest: str) -> str:
    sample = "\n".join(head[len(head) // 2 :][:TITLE_ROWS])[:4000]  # below any title
    try:
        return csv.Sniffer().sniff(sample, "\t" if likeliest == "\t" and "\t" in sample else _DELIMITERS).delimiter
    except csv.Error:  # one column
        return likeliest


def _is_one_column(lines: Sequence[str], delimiter: str, has_header: bool, first: int) -> bool:
    """Whether the delimiters are the sentences' own punctuation, which a space follows."""
    mark = re.escape(delimiter)
    split = [line.rstrip() for line in lines if len(split_cells(line, delimiter)) > 1]
    split = [line if line.count('"') % 2 else re.sub(r'"[^"]*"', "x", line) for line in split]
    tight = sum(bool(re.search(rf"(?<!\d){mark}\S|{mark}([^\s\d]|$)", line)) for line in split)
    if has_header:
        labelled = tight or any(re.search(rf"{mark}\s*\w*$", line) for line in split)
        return bool(split) and delimiter not in lines[0] and not labelled
    if not split or 2 * tight > len(split):
        return False
    if 5 * len(split) <= 4 * len(lines):
        return True
    text, label, _ = headerless_columns(rows := [split_cells(line, delimiter) for line in lines]) or (0, None, None)
    if label is not None and all(
        not row[label][:1].isalpha() or (row[label].islower() and not row[text][:1].islower())
        for row in rows
        if row[1:]
    ):
        return False
    raise ValueError(
        f"line {first:,} ({lines[0][:60]!r}) may be one sentence or several cells. Add a header that calls the "
        "sentences 'text' or, if it has one, name their column with --text-column."
    )


def _runs(lines: Iterator[str], first: int, name: str) -> Iterator[tuple[int, Iterable[str], bool]]:
    """A megabyte of a TSV at a time, and whether it is quoted. Most are not, and a quote in them is text."""
    run, size, quotes, quoted, unquoted_any = [], 0, 0, True, False
    for line in chain(lines, [None]):
        if line is not None:
            run.append(line)
            size, quotes = size + len(line) + 1, quotes + line.count('"')
        if line is None or size > MAX_RECORD * (1 + quotes % 2):  # not inside a quoted cell
            if quoted and quotes:
                cells = _QUOTED_CELL.findall("\n".join(run))
                quoted = "".join(cells).count('"') == quotes
                if not quoted and (unquoted_any or any('""' in cell.strip()[1:-1] for cell in cells)):
                    logger.warning(
                        f"{name}: some cells are quoted as by a spreadsheet, but other quotes are out of place, so "
                        f"from line {first:,} on every quote is kept as text. If that is wrong, save it as CSV."
                    )
                unquoted_any = True
            yield first, run, quoted
            first, run, size, quotes = first + len(run), [], 0, 0


def _parse(lines: Iterable[str], first: int, delimiter: str, quoted: bool) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first line, last line and cells."""
    line, size = first, 0
    closing = regex.compile(rf'(?<!")((?:"")*+") +(?={re.escape(delimiter)})')

    def limited() -> Iterator[str]:
        nonlocal size
        for text in lines:
            size += len(text) + 1
            if size > MAX_RECORD + 1:
                raise _parser.Error("it is longer than the limit of 1 MB for one record")
            # The parser allows no space after a closing quote.
            yield (closing.sub(r"\1", text) if quoted and '" ' in text else text).rstrip(" ") + "\n"

    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = _parser.reader(limited(), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, first + reader.line_num - 1, cells
            line, size = first + reader.line_num, 0
    except _parser.Error as error:
        raise ValueError(
            f"the row on line {line:,} is broken ({error}). Close its quotes, and double any quote inside them."
        ) from None


def _holds_rows(cells: list[str], delimiter: str, trusted: bool, joined: str) -> bool:
    """Whether each line of a row could be a row. If nothing shows that a program quoted the file, that is refused."""
    lines, needed = delimiter.join(cells).strip().split("\n"), len(cells) - 1
    plainly = all(line and '"' not in line and line.replace(", ", "").count(delimiter) >= needed for line in lines)
    if plainly and len(lines) > 1 and not trusted:
        raise ValueError(
            f"{joined}, yet each could be a row. If they are rows, remove the quotes. If they are one text, put it on "
            "one line, or save the table as JSON Lines or xlsx."
        )
    return delimiter == "\t" or all(line.count(delimiter) >= needed for line in lines)
