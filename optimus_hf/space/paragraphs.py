"""Strings of several sentences, taken apart for a model that reads one at a time, and put together again."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

import sentencex

from ..models.sentences import tidy

_LONG = 200  # characters; a longer sentence is also split inside its quotations and brackets
_OPENING = re.compile(r"""(?<!\S)["'“‘„«(\[]+|[「『（]""")
_WRAP = re.compile(r"(?<![.!?:\s])[ \t]*\r?\n(?=[ \t]*[a-z])")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LETTER = re.compile(r"[^\W\d_]")


class Paragraphs:
    """The sentences of `texts`, in order, and in `owners` the index of the string that each came from.

    As in `optimus-hf split`, sentencex finds the ends, and so does a line break, unless a sentence plainly runs on.
    Only white space lies between sentences, so nothing is lost. A blank string has none. Without `split`, each string
    is one sentence.
    """

    def __init__(self, texts: list[str], split: bool = True) -> None:
        self.sentences: list[str] = []
        self.owners: list[int] = []
        self._gaps: list[str] = []  # the white space before each sentence
        self._count = len(texts)
        for owner, text in enumerate(map(str.strip, texts)):
            end = 0
            for sentence in _sentences(text) if split else [text]:
                start = text.index(sentence, end)
                self.sentences.append(sentence)
                self.owners.append(owner)
                self._gaps.append(text[end:start])
                end = start + len(sentence)

    def __len__(self) -> int:
        return self._count

    def joined(self, written: list[str]) -> list[str]:
        """One result for each string, from one for each sentence, with the white space that was between them.

        With k consecutive results for each sentence, each string has k.
        """
        each, left = divmod(len(written), len(self.sentences)) if self.sentences else (1, len(written))
        if left or not each:
            raise ValueError(f"Give one result for each of the {len(self.sentences)} sentences; got {len(written)}.")
        parts: list[list[str]] = [[] for _ in range(self._count * each)]
        for place, sentence in enumerate(written):
            row, turn = divmod(place, each)
            parts[self.owners[row] * each + turn] += self._gaps[row], sentence
        return list(map("".join, parts))

    def varied(self, found: list[list[str]]) -> list[list[str]]:
        """Each string's variations, from each sentence's: as many as any of its sentences has. The others repeat."""
        rows: list[list[int]] = [[] for _ in range(self._count)]
        for row, owner in enumerate(self.owners):
            rows[owner].append(row)
        choices = [texts or [tidy(sentence)] for texts, sentence in zip(found, self.sentences, strict=True)]
        return [
            [
                "".join(self._gaps[row] + choices[row][turn % len(choices[row])] for row in own)
                for turn in range(max((len(found[row]) for row in own), default=0))
            ]
            for own in rows
        ]


def _sentences(text: str) -> Iterator[str]:
    unwrapped = _WRAP.sub(lambda wrap: " " * len(wrap[0]), text)
    ends = [0, *accumulate(map(len, unwrapped.splitlines(keepends=True)))]
    for line in filter(tidy, (text[start:end].strip() for start, end in pairwise(ends))):
        for sentence in _cut(line, like=line):
            # sentencex keeps a quotation whole, however many sentences it holds, unless its opening mark is hidden.
            unquoted = _OPENING.sub(lambda marks: "A" * len(marks[0]), sentence)
            yield from _cut(sentence, like=unquoted) if len(sentence) > _LONG else [sentence]


def _cut(line: str, like: str) -> list[str]:
    """`line`, cut where the sentences of `like` end, which is as long. Only the places are taken from sentencex."""
    # sentencex crashes on a wide or no-break space between an initial and its stop.
    pieces = sentencex.segment("en", re.sub(r"\s", " ", _SURROGATE.sub("\ufffd", like)))
    last_letter = len(line) - next((found.start() for found in _LETTER.finditer(line[::-1])), len(line))
    cuts = [0]
    for end in accumulate(map(len, pieces)):
        # A list's "1." or a last emoji is no sentence, and joins its neighbour.
        if end < last_letter and _LETTER.search(line, cuts[-1], end) and _is_apart(line[end - 1], line[end]):
            cuts.append(end)
    return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)])]


def _is_apart(before: str, after: str) -> bool:
    """Whether a stop can end a sentence: one in "ASP.NET" cannot, but those of Chinese and Japanese need no space."""
    return before.isspace() or after.isspace() or before >= "\u3000"
