"""Changed words, as a terminal shows them."""

import os
import re

from ..space.changes import marked
from .output import one_line


def marked_line(source: str, written: str) -> str:
    """The line to print, with its changed words in red and underlined or, where colour is unwanted, in brackets."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    marks = ("[", "]") if plain else ("\x1b[4;31m", "\x1b[0m")
    return marked(_visible(source), _visible(written), *marks)


def _visible(text: str) -> str:
    """One line, with control characters spelled out, so that no text can forge a mark or hide one."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], one_line(text))
