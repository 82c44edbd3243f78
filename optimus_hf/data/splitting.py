"""`split_documents`: a source of documents -> a folder of files of sentences."""

import logging
import os
import re
import shutil
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, count, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sentencex
from tqdm.auto import tqdm

from ..checks import check_integer
from ..saving.destinations import check_empty_folder
from .loading import ReadOptions, Row, stream_source

logger = logging.getLogger(__name__)

_CHARACTERS_PER_TASK = 200_000


def split_documents(
    file: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    *,
    language: str = "en",
    min_words: int = 1,
    max_words: int = 64,
    join_lines: bool = False,
    shard_size: int = 100_000,
    workers: int = min(os.cpu_count() or 1, 8),
    **reading: Any,
) -> dict[str, Any]:
    """Write files of sentences, and return their counts. This is `optimus-hf split`, and the keywords are its flags."""
    check_integer("--min-words", min_words)
    check_integer("--max-words", max_words, min_words)
    check_integer("--shard-size", shard_size)
    check_integer("--workers", workers, 1, 256)
    if not re.fullmatch(r"[a-z]{2,3}(-\w+)*", language):
        raise ValueError(f"--language must be a code such as en or de; got {language!r}.")
    folder = Path(output_dir).expanduser().resolve()
    for leftover in folder.glob(".splitting-*"):  # of a run that was killed
        shutil.rmtree(leftover)
    check_empty_folder(folder)
    documents = _texts(stream_source(file, ReadOptions(**reading, documents=True, wrapped=join_lines)), join_lines)
    splitter = Splitter(language, min_words, max_words)

    folder.mkdir(parents=True, exist_ok=True)
    # The files appear only when all are written, so that a run that was stopped is never taken for the corpus.
    with TemporaryDirectory(prefix=".splitting-", dir=folder) as scratch:
        sentences = splitter.split(tqdm(documents, "Splitting", unit=" documents", delay=2), workers)
        shards = _write_shards(sentences, Path(scratch), shard_size)
        if not shards:
            raise ValueError(f"{file} has no sentence of {min_words} to {max_words} words.")
        for shard in shards:
            shard.replace(folder / shard.name)
    return {**splitter.counts, "files": len(shards), "words": dict(sorted(splitter.lengths.items()))}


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


@dataclass
class Splitter:
    """Splits documents, and counts them and their sentences. A line break always ends a sentence."""

    language: str = "en"
    min_words: int = 1
    max_words: int = 64
    documents: int = 0
    lengths: Counter[int] = field(default_factory=Counter)  # words -> sentences, the dropped ones too

    def split(self, documents: Iterable[str], workers: int) -> Iterator[str]:
        """The kept sentences, in order. Only a few tasks are read ahead, so memory does not grow with the input."""
        with ProcessPoolExecutor(workers) as pool:
            pending: deque[Future[list[str]]] = deque()
            for lines in self._tasks(documents):
                pending.append(pool.submit(_sentences, self.language, lines))
                if len(pending) > 2 * workers:
                    yield from self._kept(pending.popleft().result())
            for task in pending:
                yield from self._kept(task.result())

    @property
    def counts(self) -> dict[str, int]:
        short = sum(count for words, count in self.lengths.items() if words < self.min_words)
        long = sum(count for words, count in self.lengths.items() if words > self.max_words)
        kept = self.lengths.total() - short - long
        return {"documents": self.documents, "kept": kept, "too_short": short, "too_long": long}

    def _tasks(self, documents: Iterable[str]) -> Iterator[list[str]]:
        lines: list[str] = []
        size = 0
        for document in documents:
            self.documents += 1
            lines += document.splitlines()
            size += len(document)
            if size >= _CHARACTERS_PER_TASK:
                yield lines
                lines, size = [], 0
        yield lines

    def _kept(self, sentences: list[str]) -> Iterator[str]:
        for sentence in sentences:
            words = sentence.count(" ") + 1
            self.lengths[words] += 1
            if self.min_words <= words <= self.max_words:
                yield sentence


def _sentences(language: str, lines: list[str]) -> list[str]:
    pieces = (" ".join(piece.split()) for line in lines for piece in sentencex.segment(language, line))
    return list(filter(None, pieces))
