"""What counts as a sentence for any processor."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any


def tidy(text: str) -> str:
    """One space between words, and one way of writing each accented letter, wherever the text came from."""
    if text.isascii():
        return " ".join(text.split())
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", "").split()))


def as_sentences(text: Any) -> list[str]:
    """One string or many as a list of tidy, non-empty strings."""
    if isinstance(text, str):  # NumPy's strings too, which have no dimension
        text = [text]
    if isinstance(text, bytes | Mapping | Set) or not isinstance(text, Iterable) or getattr(text, "ndim", 1) != 1:
        raise ValueError(f"Expected a sentence or a list of sentences; got {type(text).__name__}.")
    sentences = list(text)
    for index, sentence in enumerate(sentences):
        if not isinstance(sentence, str):
            problem = f"is {type(sentence).__name__}, not a string. Remove it or convert it"
        elif not (sentence := tidy(sentence)):
            problem = "is empty. Remove it or give it some text"
        elif not sentence.isascii() and any("\ud800" <= character <= "\udfff" for character in sentence):
            problem = "is not valid Unicode. Decode it with the right encoding"
        else:
            sentences[index] = sentence
            continue
        raise ValueError(f"{_name(index, len(sentences))} {problem}.")
    return sentences


def check_lengths(sentences: Sequence[str], lengths: Sequence[int], max_length: int) -> None:
    for index, length in enumerate(lengths):
        if length > max_length:
            raise ValueError(
                f"{_name(index, len(sentences))} ({sentences[index][:30]!r}…) is too long: about {length:,} tokens, "
                f"where the model takes {max_length}. Shorten it or split it into sentences."
            )


def _name(index: int, count: int) -> str:
    return "The sentence" if count == 1 else f"Sentence {index + 1:,} of {count:,}"
