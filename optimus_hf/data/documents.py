"""Documents -> sentences, with an account of what was kept."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field

import sentencex

_CHARACTERS_PER_TASK = 200_000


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
