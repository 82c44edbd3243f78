"""What a command hands back to be printed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass
class Result:
    value: Any  # printed with --json
    lines: Iterable[str]  # printed without it
    on_terminal: Iterable[str] | None = None  # printed in place of `lines` where a person reads them

    @classmethod
    def of_sentences(cls, sentences: list[str]) -> "Result":
        """One line each, even if the model wrote a line break."""
        return cls(sentences, [" ".join(sentence.splitlines()) for sentence in sentences])
