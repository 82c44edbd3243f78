"""How varied a set of sentences is."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from sacrebleu import BLEU

_ORDERS = range(1, 5)


def words_of(sentence: str) -> list[str]:
    """Lower-case words and single marks, so that "dog." and "Dog ." are the same."""
    return re.findall(r"\w+|[^\w\s]", sentence.casefold())


def distinct_ngrams(sentences: Sequence[str], n: int) -> float | None:
    """Distinct n-grams over all n-grams (Li et al. 2016). It falls as the number of sentences grows."""
    grams = [gram for sentence in sentences for gram in _ngrams(words_of(sentence), n)]
    return len(set(grams)) / len(grams) if grams else None


def self_bleu(sentences: Sequence[str]) -> float:
    """Unsmoothed corpus BLEU-4 of each sentence against all the others, 0 to 100. Lower is more varied.

    sacrebleu would count the n-grams of N² references. The best other sentence for an n-gram is the one with its
    highest count or, for that sentence itself, its second highest.
    """
    rows = [words_of(sentence) for sentence in sentences]
    counts: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row in rows:
        for gram, count in Counter(gram for n in _ORDERS for gram in _ngrams(row, n)).items():
            counts[gram].append(count)
    matched, total = [0] * len(_ORDERS), [0] * len(_ORDERS)
    for gram, found in counts.items():
        highest, second = sorted([*found, 0], reverse=True)[:2]
        matched[len(gram) - 1] += sum(found) - highest + second
        total[len(gram) - 1] += sum(found)
    lengths = Counter(map(len, rows))
    closest = [
        min((other for other in lengths if lengths[other] > (other == length)), key=lambda n: (abs(n - length), n))
        for length in lengths.elements()
    ]
    return min(BLEU.compute_bleu(matched, total, total[0], sum(closest)).score, 100.0)


def copied(sentences: Sequence[str], corpus: Sequence[str]) -> list[bool]:
    """Whether each sentence is in `corpus`, apart from case, spacing and punctuation."""
    keys = [_letters(sentence) for sentence in sentences]
    found = set(keys).intersection(map(_letters, corpus))
    return [key in found for key in keys]


def _letters(sentence: str) -> str:
    return re.sub(r"\W+", "", sentence.casefold())


def _ngrams(words: list[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]
