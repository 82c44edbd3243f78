"""Variations from a model's phrasebook: single swaps are weighed in their context, and a variation makes a few."""

import math
import random
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..models.modes import inference
from ..models.tokenizing import tokenize
from .fidelity import keeps_facts
from .judge import Judge
from .runner import Runner

_WORD = re.compile(r"\w+(?:['’-]\w+)*")
_AUXILIARY = re.compile(r"do|does|did|can|could|will|would|shall|should|may|might|must|\w+n['’]t")
_CONTRACTION = re.compile(r"\w+'(m|re|ve|ll|d|s)")
_LONGEST = 4  # words in a phrase
_KINDS = ("rewording", "synonyms")  # the rewriter's edits that keep the meaning
_TRUST = 3  # the power of a phrasebook's share
_FLOOR = 0.6  # added to the rewriter's chance, since it has not met every phrase
_JUDGED = 16  # swaps in a sentence
_FLUENCY = 0.45  # the weight of the judge's nats, beside the logarithm of a swap's chance
_WORST = 4.3  # the cost of a swap
_SWAPS = 2  # in a variation, unless a strength says otherwise
_TRIES = 24  # at each count of swaps
_NOISE = 0.2  # on the cost of each swap in each try
_WORN = 0.5  # added to a swap's cost, each time that a try makes it


class Swap(NamedTuple):
    start: int  # in characters
    stop: int
    words: str


def can_reword(model: Any) -> bool:
    return bool(getattr(model.config, "phrasebook_bytes", 0))


def rewordings(run: Runner, judge: Judge, texts: list[str], seed: int, strength: float | None) -> list[list[str]]:
    """Candidates for each sentence, the best first. `strength` is about the share of its words to change."""
    model: Any = run.model
    tokenizer, found = run.processor.tokenizer, [list[str]() for _ in texts]
    phrases = model.rewriter.phrases()
    kinds = [kind for kind, name in enumerate(model.config.rewrites) if name in _KINDS]
    with inference(model, judge.decoder):
        for rows in run.batches(run.processor.count_tokens(texts, check=True), "Rewording"):
            some = [f" {texts[row]}" for row in rows]
            pieces = tokenize(tokenizer, some, add_special_tokens=False, return_offsets_mapping=True)
            loose = model.rewriter.chances_of_change(pieces["input_ids"], model._editing.neighbours_in(model))
            loose = loose[..., kinds].amax(2).tolist()
            for row, spans, chances in zip(rows, pieces["offset_mapping"], loose, strict=True):
                text = texts[row]
                likely = _likely_swaps(text, phrases, [end - 1 for _, end in spans], chances)
                worse = judge.worsening(tokenizer, text, [_swapped(text, [swap]) for swap in likely])
                costs = {
                    swap: _FLUENCY * max(nats, -1) - math.log(likely[swap])
                    for swap, nats in zip(likely, worse, strict=True)
                }
                count = _SWAPS if strength is None else max(_SWAPS, round(strength * len(text.split())))
                found[row] = [_swapped(text, swaps) for swaps in _sets(costs, count, random.Random(seed))]
    return found


def _likely_swaps(
    text: str, phrases: dict[str, dict[str, float]], token_ends: list[int], loose: list[float]
) -> dict[Swap, float]:
    """The phrasebook ignores context. The rewriter says how likely the words are to change where they stand."""
    chances: dict[Swap, float] = {}
    for start, stop in _spans(text):
        here = max((loose[place] for place, end in enumerate(token_ends) if start < end <= stop), default=0)
        for words, share in phrases.get(text[start:stop].lower().replace("’", "'"), {}).items():
            chances[_fitted(text, start, stop, words)] = share**_TRUST * (_FLOOR + here) / (_FLOOR + 1)
    ranked = sorted(chances, key=lambda swap: -chances[swap])
    return {swap: chances[swap] for swap in islice((each for each in ranked if _is_sound(text, each)), _JUDGED)}


def _spans(text: str) -> Iterator[tuple[int, int]]:
    words = list(_WORD.finditer(text))
    return ((first.start(), last.end()) for place, first in enumerate(words) for last in words[place:][:_LONGEST])


def _fitted(text: str, start: int, stop: int, words: str) -> Swap:
    """With the article that suits the new words, and the capitals of the old ones."""
    article = re.search(r"\b[Aa]n? $", text[:start])
    if article and article[0].lower() != (right := "an " if re.match("[aeio]|u(?!s[eu]|ni)|hour|hon", words) else "a "):
        start, words = article.start(), right + words
    words = words if text.islower() else re.sub(r"\bi\b", "I", words)
    return Swap(start, stop, words[0].upper() + words[1:] if not start and text[0].isupper() else words)


def _is_sound(text: str, swap: Swap) -> bool:
    """The judge overlooks a word beside a form of itself, and a contraction after a verb that has taken its place."""
    before, after = _WORD.findall(text[: swap.start].lower())[-1:], _WORD.findall(text[swap.stop :].lower())[:1]
    new = swap.words.lower().split()
    stutters = {word.rstrip("s") for word in (new[0], new[-1])} & {word.rstrip("s") for word in before + after}
    has_two_verbs = _AUXILIARY.fullmatch("".join(before)) and _CONTRACTION.fullmatch(new[0])
    return not (stutters or has_two_verbs) and keeps_facts(text, _swapped(text, [swap]))


def _swapped(text: str, swaps: list[Swap]) -> str:
    for start, stop, words in sorted(swaps, reverse=True):
        text = text[:start] + words + text[stop:]
    return text


def _sets(costs: dict[Swap, float], count: int, chance: random.Random) -> Iterator[list[Swap]]:
    """Of about `count` swaps. Each was judged alone, so none touches another. Later sets avoid earlier ones' swaps."""
    costs = {swap: cost for swap, cost in costs.items() if cost <= _WORST}
    for most in [count] * _TRIES + [count - 1] * _TRIES + [count + 1] * _TRIES:
        chosen: list[Swap] = []
        for swap in sorted(costs, key=lambda each: costs[each] + chance.gauss(0, _NOISE)):
            if len(chosen) < most and all(swap.stop < other.start or other.stop < swap.start for other in chosen):
                chosen.append(swap)
                costs[swap] += _WORN
        yield chosen
