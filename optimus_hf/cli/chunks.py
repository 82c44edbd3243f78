"""Giving a model a long file a chunk at a time, with one progress bar and each kind of notice once."""

import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import TypeVar

from tqdm.auto import tqdm

from ..data.loading import Row
from ..data.spool import Spool, chunked

logger = logging.getLogger(__name__)

T = TypeVar("T")

CHUNK = 1024  # sentences: enough to sort into batches of one length, and little memory beside a model's


def in_chunks(
    work: Callable[[list[str]], Iterable[T]], rows: list[Row] | Spool[Row], size: int, activity: str
) -> Iterator[T]:
    """The result for each row, in order."""
    if len(rows) <= size:
        yield from work([row.text for row in rows])
        return
    kinds: Counter[str] = Counter()
    with tqdm(total=len(rows), desc=activity, unit=" rows") as bar:
        for index, chunk in enumerate(chunked(rows, size)):
            place = f"rows {index * size + 1:,} to {index * size + len(chunk):,}"
            # The bar above and the notices already hold the real standard error, so this hides only the chunk's bars.
            with _first_notices(kinds, place, bar), redirect_stderr(io.StringIO()):
                results = work([row.text for row in chunk])
            bar.update(len(chunk))
            yield from results
    if repeats := kinds.total() - len(kinds):
        logger.warning(f"Later rows gave {repeats:,} more notice(s) like the above, each for up to {size:,} rows.")


@contextmanager
def _first_notices(kinds: Counter[str], place: str, bar: tqdm) -> Iterator[None]:
    """A notice counts within its chunk, so it says which rows those are. Its first words tell its kind."""

    def is_first(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        kinds[kind := " ".join(re.findall(r"[a-z]+", message)[:4])] += 1
        record.msg, record.args = f"In {place}: {message}", None
        bar.clear()
        return kinds[kind] == 1

    handlers = logging.getLogger("optimus_hf").handlers
    for handler in handlers:
        handler.filters.insert(0, is_first)  # before the filter that drops exact repeats
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_first)
