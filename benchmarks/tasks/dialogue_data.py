"""DailyDialog and Sherlock Holmes, written the same way."""

import json
import re
from functools import cache
from pathlib import Path

_RULES = [
    (r"[’‘`]", "'"),
    (r"[\"“”]", ""),
    (r"。", "."),
    (r"\s*(?:--+|—|–)\s*", ", "),
    (r"(?<=\w) ?' (?=(?:s|t|m|d|ll|re|ve|clock)\b)| '(?=(?:s|m|d|ll|re|ve)\b)", "'"),
    (r" (?=n't\b)", ""),
    (r"\s+(?=[,.;:!?%)])|(?<=[($])\s+", ""),
    (r"(?<=[a-z][.!?])(?=[A-Z])", " "),
    (r"(?<=\w) - (?=\w)", "-"),
    (r"\s+", " "),
]


@cache  # each response is the next row's context
def normalise(text):
    """Ordinary spacing, with no double quotes or dashes, so that typography does not tell the corpora apart."""
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return text.strip(" ,")


def read_dialogues(path):
    """The rows of a DailyDialog file, each with all its earlier `turns` and a list of `responses`."""
    rows, history = [], {}
    for line in Path(path).read_text("utf-8").splitlines():
        row = json.loads(line)
        turns = history[row["dialog"]] = [*history.get(row["dialog"], []), normalise(row["context"])]
        responses = [normalise(text) for text in row.get("responses") or [row["response"]]]
        if turns[-1] and responses[0]:
            rows.append(row | {"turns": [turn for turn in turns if turn], "responses": list(filter(None, responses))})
    return rows


def read_styled(path):
    return [text for text in map(normalise, Path(path).read_text("utf-8").splitlines()) if text]
