"""Which words of a sentence came back changed."""

import re
from difflib import SequenceMatcher

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # kana and Han have no spaces, so each character counts as a word
_LETTERS = rf"[^\W{_UNSPACED}]+"
_PIECE = re.compile(rf"\s*(?:{_LETTERS}(?:['’.,]{_LETTERS})*|\S)")  # a word, number or mark, with the space before it


def runs(source: str, written: str) -> list[tuple[str, bool]]:
    """`written` in runs of text, each with whether `source` lacks it. Lost words leave a changed run of …."""
    # The leading space lets a first word equal the same word further on.
    ours, theirs = _PIECE.findall(f" {source}"), _PIECE.findall(f" {written}")
    found: list[tuple[str, bool]] = []
    for change, _, _, start, end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        text = "".join(theirs[start:end]) or " …"
        words = text.lstrip()
        if found:
            found.append((text.removesuffix(words), False))
        found.append((words, change != "equal"))
    return found


def marked(source: str, written: str, opening: str, closing: str) -> str:
    """`written`, with each run of words that `source` lacks between the two marks, and a marked … for lost words."""
    return "".join(f"{opening}{text}{closing}" if is_new else text for text, is_new in runs(source, written))
