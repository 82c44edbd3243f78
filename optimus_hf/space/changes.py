"""Which words of a sentence came back changed."""

import re
from difflib import SequenceMatcher

_PIECE = re.compile(r"\s*(?:\w+(?:['’.,]\w+)*|\S)")  # a word, a number or a mark, with the space before it


def marked(source: str, written: str, opening: str, closing: str) -> str:
    """`written`, with each run of words that `source` lacks between the two marks, and a marked … for lost words."""
    # The leading space lets a first word equal the same word further on.
    ours, theirs = _PIECE.findall(f" {source}"), _PIECE.findall(f" {written}")
    parts = []
    for change, _, _, start, end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        text = "".join(theirs[start:end]) or " …"
        words = text.lstrip()
        parts.append(text if change == "equal" else f"{text.removesuffix(words)}{opening}{words}{closing}")
    return "".join(parts).lstrip()
