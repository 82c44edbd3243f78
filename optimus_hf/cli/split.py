"""`optimus-hf split`."""

import logging
import math
import os
import re
import shutil
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm.auto import tqdm

from ..checks import check_integer
from ..data.documents import Splitter
from ..data.loading import Row, stream_source
from .destinations import check_empty_folder
from .options import add_file_options, read_options
from .result import Result

logger = logging.getLogger(__name__)

_BINS, _BAR = 8, 40


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a document or paragraph in each row: a file, folder or Hub id")
    parser.add_argument("--output-dir", required=True, help="a new folder for the files of sentences")
    parser.add_argument("--language", default="en", help="the code of the text's language (default: en)")
    parser.add_argument("--max-words", type=int, default=64, help="drop longer sentences (default: 64)")
    parser.add_argument("--min-words", type=int, default=1, help="drop shorter ones, such as headings (default: 1)")
    parser.add_argument("--join-lines", action="store_true", help="for wrapped text: an empty line ends a paragraph")
    parser.add_argument("--shard-size", type=int, default=100_000, help="sentences in a file (default: 100000)")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 8), help="default: the cores, up to 8")
    add_file_options(parser)


def run(args: Namespace) -> Result:
    check_integer("--min-words", args.min_words)
    check_integer("--max-words", args.max_words, args.min_words)
    check_integer("--shard-size", args.shard_size)
    check_integer("--workers", args.workers, 1, 256)
    if not re.fullmatch(r"[a-z]{2,3}(-\w+)*", args.language):
        raise ValueError(f"--language must be a code such as en or de; got {args.language!r}.")
    folder = Path(args.output_dir).expanduser().resolve()
    for leftover in folder.glob(".splitting-*"):  # of a run that was killed
        shutil.rmtree(leftover)
    check_empty_folder(folder)
    options = replace(read_options(args), documents=True, wrapped=args.join_lines)
    documents = _texts(stream_source(args.file, options), args.join_lines)
    splitter = Splitter(args.language, args.min_words, args.max_words)

    folder.mkdir(parents=True, exist_ok=True)
    # The files appear only when all are written, so that a run that was stopped is never taken for the corpus.
    with TemporaryDirectory(prefix=".splitting-", dir=folder) as scratch:
        sentences = splitter.split(tqdm(documents, "Splitting", unit=" documents", delay=2), args.workers)
        files = _write_shards(sentences, Path(scratch), args.shard_size)
        if not files:
            raise ValueError(f"{args.file} has no sentence of {args.min_words} to {args.max_words} words.")
        for file in files:
            file.replace(folder / file.name)

    counts = splitter.counts
    lines = [
        f"Kept {counts['kept']:,} of {splitter.lengths.total():,} sentences from {counts['documents']:,} documents, in "
        f"{len(files):,} file(s) in {args.output_dir}.",
        f"Dropped {counts['too_long']:,} of more than {args.max_words} words"
        + f", and {counts['too_short']:,} of fewer than {args.min_words}" * (args.min_words > 1)
        + ".",
        *_histogram(splitter.lengths, args.max_words),
    ]
    return Result({**counts, "files": len(files), "words": dict(sorted(splitter.lengths.items()))}, lines)


def _texts(rows: Iterator[Row], joined: bool) -> Iterator[str]:
    first = list(islice(rows, 200))
    lines = [line.strip() for row in first for line in row.text.splitlines() if line.strip()]
    run_on = sum(a[-1].isalnum() and b[0].islower() for a, b in pairwise(lines))
    if not joined and 4 * run_on > len(lines):
        logger.warning("Many lines seem to stop in mid-sentence. If the text is wrapped, pass --join-lines.")
    return (row.text for row in chain(first, rows))


def _write_shards(sentences: Iterator[str], folder: Path, size: int) -> list[Path]:
    files = []
    for index, first in zip(count(), sentences):
        files.append(folder / f"sentences-{index:05d}.txt")
        with files[-1].open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{sentence}\n" for sentence in chain([first], islice(sentences, size - 1)))
    return files


def _histogram(lengths: Counter[int], max_words: int) -> list[str]:
    top = min(max_words, max(lengths))
    width = math.ceil(top / _BINS)
    spans = [(start, min(start + width - 1, top)) for start in range(1, top + 1, width)]
    bins = {f"{low}-{high}": sum(n for words, n in lengths.items() if low <= words <= high) for low, high in spans}
    bins[f"over {top}"] = sum(n for words, n in lengths.items() if words > top)
    scale = _BAR / max(bins.values())
    rows = [f"{name:>9} {n:>12,} {'#' * math.ceil(n * scale)}".rstrip() for name, n in bins.items()]
    return [f"{'words':>9} {'sentences':>12}", *rows]
