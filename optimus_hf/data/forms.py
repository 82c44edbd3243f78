"""Users' tables of word forms: one word a row, one form a column."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..models.forms import TENSES, check_conditions, folded
from .delimited import split_cells
from .lines import open_bytes, read_blocks, read_text, split_lines
from .rows import FENCE
from .shards import file_shard

logger = logging.getLogger(__name__)

Record = tuple[int, list[str]]  # line, cells

_NAMES_A_FORM = re.compile(
    r"\b(base|infinitive|present|past|third|progressive|gerund|participle|tense|form|singular|plural"
    r"|comparative|superlative)\b|[^\W\d][\d_]"
)
_MISSING = re.compile(r"[\W\d_]*|#?n/a")


@dataclass(frozen=True)
class FormTable:
    conditions: list[str]
    rows: list[list[str]]


def read_forms(
    path: str | os.PathLike[str],
    conditions: Sequence[str] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> FormTable:
    """Forms in lower case. The columns are named by `conditions`, by a header or, if there are four, as the tenses."""
    shard = file_shard(path)
    try:
        with open_bytes(shard.path) as stream:
            lines = list(split_lines(read_text(read_blocks(stream), encoding, str(shard))))
        names = check_conditions(TENSES if conditions is None else conditions)
        records = _below_title(list(_records(lines)), names)
        if records and not _lists(records[0][1], names) and _is_header(*records[0], header):
            names = _names_in(*records.pop(0), conditions, header)
        elif records and conditions is None and not any(len(cells) == len(TENSES) for _, cells in records):
            raise ValueError("its rows are not four tenses. Name the columns in a header, or with --conditions a,b.")
        rows = list(_rows(records, names))
        if not rows:
            raise ValueError("it holds no words. Give it one row of forms for each word.")
    except ValueError as error:
        raise ValueError(f"{shard}: {error}") from None
    logger.info(f"{shard}: {len(rows):,} row(s) of {', '.join(names)}, such as {', '.join(rows[0])}.")
    return FormTable(names, rows)


def _records(lines: list[str]) -> Iterator[Record]:
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t,;"') and not FENCE.match(line)]
    if filled and filled[0][1].lstrip().startswith(("{", "[")):
        raise ValueError("JSON is not read as a table of forms. Save it as CSV, TSV, or text with spaces in between.")
    delimiter = next(
        (mark for mark in "\t;," if 2 * sum(mark in text.strip() for _, text in filled) > len(filled)), " "
    )
    for number, line in filled:
        cells = split_cells(" ".join(line.split()) if delimiter == " " else line, delimiter)
        cells = [folded(" ".join(cell.replace("\ufeff", "").split())) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _below_title(records: list[Record], names: list[str]) -> list[Record]:
    """Only a header shows that the lines above it are a title, and not rows with forms missing."""
    width = Counter(len(cells) for _, cells in records).most_common(1)[0][0] if records else 0
    for index, (line, cells) in enumerate(records[:20]):
        if _is_one_word(cells):
            break
        above_are_short = all(len(title) < width for _, title in records[:index])
        if _lists(cells, names) or (len(cells) == width and above_are_short and _NAMES_A_FORM.search(" ".join(cells))):
            if index:
                logger.warning(f"Skipped {index} line(s) above the header, which is on line {line}.")
            return records[index:]
    return records


def _lists(cells: list[str], names: list[str]) -> bool:
    return sorted(cells) == sorted(map(folded, names))


def _is_one_word(cells: list[str]) -> bool:
    """Whether most cells start with the stem of the first. An irregular word's do not."""
    if 2 * sum(bool(_NAMES_A_FORM.search(cell)) for cell in cells) > len(cells):
        return False  # present, present participle, ...
    stem = cells[0][: max(2, len(cells[0]) - 2)]
    shared = sum(cell.startswith(stem) for cell in cells[1:])
    return bool(stem) and 2 * shared > len(cells) - 1 and not re.search(r"[\d_+]", "".join(cells))


def _is_header(line: int, cells: list[str], told: bool | None) -> bool:
    if told is not None:
        if told and _is_one_word(cells):
            logger.warning(f"Because of --header, {_shown(line, cells)} is a header, though it looks like a word.")
        return told
    if _is_one_word(cells) or re.fullmatch(r"\d+", cells[0]):
        return False
    if _NAMES_A_FORM.search(" ".join(cells)):
        return True
    raise ValueError(
        f"{_shown(line, cells)} may be the columns' names or a word's forms. Pass --header or --no-header."
    )


def _names_in(line: int, cells: list[str], given: Sequence[str] | None, told: bool | None) -> list[str]:
    if given is not None:
        if not told:
            raise ValueError(
                f"{_shown(line, cells)} is a header with other names than {', '.join(given)}. Rename its cells or, if "
                "the columns are in that order, pass --header. If it is a word's forms, pass --no-header."
            )
        return list(given)
    if "" in cells or len(set(cells)) < len(cells):
        raise ValueError(f"{_shown(line, cells)} needs a different name for each column. Remove any row numbers.")
    return cells


def _rows(records: list[Record], names: list[str]) -> Iterator[list[str]]:
    columns = wanted = [folded(name) for name in names]
    for line, cells in records:
        if _lists(cells, names):  # files joined end to end have a header each
            columns = cells
            continue
        if len(cells) != len(names):
            raise ValueError(
                f"{_shown(line, cells)} has {len(cells)} form(s), and needs {len(names)}: {', '.join(columns)}. "
                "Correct it, or remove the row."
            )
        row = dict(zip(columns, cells, strict=True))
        for name, cell in row.items():
            if _MISSING.fullmatch(cell):
                raise ValueError(f"{_shown(line, cells)} has no word as its {name} form. Remove the row or the column.")
        yield [row[name] for name in wanted]


def _shown(line: int, cells: list[str]) -> str:
    return f"line {line:,} ({' '.join(cells)[:80]!r})"
