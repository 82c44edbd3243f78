"""Excel workbooks."""

import logging
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from .columns import listed
from .rows import FORMATS, Part, ReadOptions, check_expansion
from .tables import Cells, find_header, is_blank, sample_of, table_records
from .values import as_text

logger = logging.getLogger(__name__)

MAX_WORKBOOK = 100_000_000  # unpacked


def sheet_records(stream: IO[bytes], options: ReadOptions, name: str) -> Iterator[Part]:
    """Each visible sheet that has a text column, or of the only one with content."""
    book = _open(stream)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    samples = {sheet: [cells for _, cells in sample_of(_grid(sheet)) if not is_blank(cells)] for sheet in visible}
    filled = [sheet for sheet in visible if samples[sheet]]
    chosen = [sheet for sheet in filled if len(filled) == 1 or find_header(samples[sheet], options) is not None]
    if filled and not chosen:
        sheets = "; ".join(f"{sheet.title!r} has {listed(max(samples[sheet], key=len))}" for sheet in filled[:10])
        if options.examples:
            raise ValueError(f"no sheet has the pairs: {sheets}. Name them with --source-column and --target-column.")
        raise ValueError(
            f"no sheet has a column called {options.text_column or 'text'!r}: {sheets}. Name one with --text-column."
        )
    passed = [sheet.title for sheet in book.worksheets if sheet not in chosen and samples.get(sheet, True)]
    if passed or len(chosen) > 1:
        others = f" Passed over, as hidden or without a text column: {listed(passed)}." if passed else ""
        logger.warning(f"{name}: reading the sheet(s) {listed([sheet.title for sheet in chosen])}.{others}")
    for sheet in chosen:
        source = name if len(filled) == 1 else f"{name}, sheet {sheet.title!r}"
        yield source, "row", table_records(_grid(sheet), options, source, "row")


def _open(stream: IO[bytes]) -> Any:
    import openpyxl  # slow to import

    with _reading():
        parts = [part for part in ZipFile(stream).infolist() if "/media/" not in part.filename]
    unpacked = sum(part.file_size for part in parts)
    check_expansion(sum(part.compress_size for part in parts), unpacked, "If it is sound, save it as CSV.")
    if unpacked > MAX_WORKBOOK:
        raise ValueError(f"it unpacks to more than the limit of {MAX_WORKBOOK // 10**6} MB for xlsx. Save it as CSV.")
    with _reading(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and other features that are not read
        return openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _grid(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some programs state too few rows
    width = 0
    with _reading():
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            if any(cells):  # a row ends at its last value, but no cell of it has slid
                width = max(width, len(cells))
                cells += [""] * (width - len(cells))
            yield number, cells


def _shown(cell: Any) -> str:
    text = "" if cell.data_type == "e" else as_text(cell.value)  # an error, such as #N/A, is no value
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text.replace("_x000D_", "")  # how Excel stores a carriage return


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, OSError, LookupError, SyntaxError, TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"it is not an xlsx workbook, or is damaged or has a password. If it is an archive, unpack it. {FORMATS}"
        ) from None
