"""What a model reads: a column of text and, for a conditional model, a column of conditions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ..checks import check_choice
from .sentences import as_sentences


@dataclass(frozen=True)
class Inputs:
    texts: list[str]
    conditions: list[str] | None = None

    @classmethod
    def of(cls, sentences: Any, condition: Any, known: Sequence[str]) -> "Inputs":
        """From a user's arguments, checked. `known` are the model's conditions."""
        texts = as_sentences(sentences)
        return cls(texts, condition_names(condition, len(texts), known))

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "Inputs":
        rows = list(rows)
        return Inputs([self.texts[row] for row in rows], self.conditions and [self.conditions[row] for row in rows])

    def repeated(self, times: int) -> "Inputs":
        return Inputs(self.texts * times, self.conditions and self.conditions * times)

    def keys(self) -> list[tuple[str, str | None]]:
        """What tells one row from another."""
        return list(zip_longest(self.texts, self.conditions or ()))

    def batch(self, processor: Any) -> Any:
        return processor(self.texts, return_tensors="pt", **({"condition": self.conditions} if self.conditions else {}))


def condition_names(condition: Any, count: int, known: Sequence[str]) -> list[str] | None:
    """A name for each of `count` rows, from one for all or one each. `None` stands for the first of `known`."""
    is_one = isinstance(condition, str) or not isinstance(condition, Iterable)
    names = [condition] * count if is_one else list(condition)
    if not known:
        if condition is not None:
            raise ValueError("This model has no conditions: only a CVAE does. Leave the condition out.")
        return None
    if len(names) != count:
        raise ValueError(f"Got {len(names)} conditions for {count} rows. Pass one each, or a single name.")
    for name in names:
        if name is not None:
            check_choice("The condition", name, known)
    return [known[0] if name is None else name for name in names]
