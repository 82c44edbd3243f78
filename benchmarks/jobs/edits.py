"""Edits of tense that must be right to the letter, names and numbers in real prose, and analogies of number."""

import random
import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from optimus_hf import LatentSpace

from ..faithful.sentences import EXAMPLES, TESTS, in_tense
from ..shipped_model import number_analogies
from .texts import prose, show

EACH, READ = 200, 40
CHANGES = (("present", "past"), ("past", "present"), ("present", "future"), ("past", "future"))


def exact_tenses(space: LatentSpace, half: str) -> dict[str, dict[str, float]]:
    found = {}
    for source, target in CHANGES:
        learned = space.direction(in_tense(EXAMPLES, source), in_tense(EXAMPLES, target))
        given, wanted, shares = in_tense(TESTS[half], source), in_tense(TESTS[half], target), {}
        for way, direction in {"from pairs": learned, "by name": target}.items():
            edited = space.edit(given, direction)
            shares[way] = fmean(map(str.__eq__, edited, wanted))
            show(f"Wrong, {source} to {target}, {way}", ([text] for text in edited if text not in wanted))
        found[f"{source} to {target}"] = shares
    return found


def on_prose(space: LatentSpace, texts: list[str]) -> dict[str, dict[str, float | None]]:
    """A name is a word with a capital. A first word is one unless the prose has it in lower case as well."""
    common = {word for text in texts for word in re.findall(r"\b[a-z]+", text)} | {"i"}

    def facts(text: str) -> Counter[str]:
        words = re.findall(r"\d+(?:[.,:]\d+)*|[^\W\d]+", text)
        start = bool(words) and words[0].lower() in common
        return Counter(word for word in words[start:] if not word.islower() and word != "I")

    found = {}
    for name in space.directions:
        changed = [pair for pair in zip(texts, space.edit(texts, name), strict=True) if pair[0] != pair[1]]
        kept = [not facts(before) - facts(f"a {after}") for before, after in changed]
        found[name] = {"changed": len(changed) / len(texts), "kept": fmean(kept) if kept else None}
        show(f"{name}, at random", random.Random(0).sample(changed, min(READ // 2, len(changed))))
    return found


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    sources = prose(data, half, EACH)
    reviews = sources["cebab_reviews"][:READ]
    show("Reviews", zip(reviews, space.edit(reviews, "positive"), space.edit(reviews, "negative"), strict=True))
    texts = [text for some in sources.values() for text in some]
    return {
        "tense_sentences": len(in_tense(TESTS[half], "past")),
        "tenses": exact_tenses(space, half),
        "prose_sentences": len(texts),
        "prose": on_prose(space, texts),
        "number_analogies": number_analogies(space),
    }
