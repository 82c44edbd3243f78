"""`optimus-hf preview`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from ..checks import check_integer
from ..data.columns import listed
from ..data.loading import Row, stream_source
from ..data.rows import printable
from . import flags
from .output import Result

_SHOWN_ROWS, _SHOWN_CHARACTERS, _SHOWN_LABELS = 10, 200, 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=flags.SOURCE_HELP)
    parser.add_argument("--limit", type=int, metavar="N", help="stop after N rows (default: read them all)")
    flags.add_files(parser)


def run(args: Namespace) -> Result:
    if args.limit is not None:
        check_integer("--limit", args.limit, 1, 10**15)
    rows = islice(stream_source(args.file, flags.reader(args)), args.limit)
    if args.json:
        return Result([{"text": row.text} | ({"label": row.label} if row.label else {}) for row in rows], [])
    return Result(None, list(map(printable, _summary(rows, args.limit))))


def _summary(rows: Iterable[Row], limit: int | None) -> Iterator[str]:
    count = words = most = 0
    labels: Counter[str] = Counter()
    for count, row in enumerate(rows, 1):
        if count <= _SHOWN_ROWS:
            label = "" if row.label is None else f"[{_cut(row.label)}] "
            yield f"{row.place}: {label}{_cut(row.text)}"
        length = row.text.count(" ") + 1
        words, most = words + length, max(most, length)
        if row.label is not None:
            labels[row.label] += 1
    stopped = " Reading stopped at --limit." if count == limit else ""
    yield f"{count:,} row(s), of {words / count:.1f} words on average and {most:,} at most.{stopped}"
    if labels:
        common = ", ".join(f"{listed([label])} ({rows:,})" for label, rows in labels.most_common(_SHOWN_LABELS))
        yield f"{len(labels):,} label(s): {common}{', …' if len(labels) > _SHOWN_LABELS else '.'}"


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
