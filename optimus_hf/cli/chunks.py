"""Giving a model a long file a chunk at a time, with one progress bar and each kind of notice once."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from logging.handlers import BufferingHandler
from typing import TypeVar

from tqdm.auto import tqdm

from ..data.loading import Row
from ..data.spool import Spool, chunked
from ..space import LatentSpace

logger = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[LatentSpace, list[str]], Iterable[T]]

CHUNK = 1024  # sentences: enough to sort into batches of one length, and little memory beside a model's


def in_chunks(work: Work[T], space: LatentSpace, rows: list[Row] | Spool[Row], size: int, activity: str) -> Iterator[T]:
    """The result for each row, in order. A notice counts within its chunk, so it is shown with that chunk's rows."""
    if len(rows) <= size:
        yield from work(space, [row.text for row in rows])
        return
    space = copy(space)
    space._in_chunks = True
    kinds: Counter[tuple[str, int]] = Counter()  # by the line of code that gave the notice
    with tqdm(total=len(rows), desc=activity, unit=" rows") as bar:
        for index, chunk in enumerate(chunked(rows, size)):
            with _held_notices() as notices:
                results = work(space, [row.text for row in chunk])
            place = f"rows {index * size + 1:,} to {index * size + len(chunk):,}"
            for notice in notices:
                kinds[kind := (notice.pathname, notice.lineno)] += 1
                if kinds[kind] == 1:
                    bar.clear()
                    logger.log(notice.levelno, f"In {place}: {notice.getMessage()}")
            bar.update(len(chunk))
            yield from results
    if repeats := kinds.total() - len(kinds):
        logger.warning(f"Later rows gave {repeats:,} more notice(s) like the above, each for up to {size:,} rows.")


@contextmanager
def _held_notices() -> Iterator[list[logging.LogRecord]]:
    """What this package logs inside the block, which is collected and not shown."""
    package, held = logging.getLogger("optimus_hf"), BufferingHandler(sys.maxsize)
    before = package.handlers, package.propagate
    package.handlers, package.propagate = [held], False
    try:
        yield held.buffer
    finally:
        package.handlers, package.propagate = before
