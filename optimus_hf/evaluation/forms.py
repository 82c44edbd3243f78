"""A CVAE's own figures: how well it converts between forms, and whether its samples are real words."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..checks import check_integer, check_seed
from ..data.collator import all_inputs, all_targets
from ..models.forms import as_table, folded
from ..space import MAX_SAMPLES, LatentSpace

GAUSSIAN_ROWS = 100
_NO_MATCH = 0.1  # what an order of n-grams with no match counts as: NLTK's smoothing method 1


def evaluate_forms(
    model: Any,
    processor: Any,
    table: Iterable[Any],
    training_table: Iterable[Any] | None = None,
    *,
    n: int = GAUSSIAN_ROWS,
    batch_size: int = 64,
    seed: int = 0,
) -> dict[str, Any]:
    """Exact accuracy and character BLEU-4 of converting every form in `table` to every other form of its word.

    Args:
        model, processor: a `Seq2SeqCVAE` and its processor.
        table: rows of forms, as `Seq2SeqCVAEProcessor.examples` takes them.
        training_table: adds the Gaussian scores, of `n` rows decoded from N(0, I), and how many of `table`'s words
            were seen in training.
    """
    check_integer("n", n, 1, MAX_SAMPLES)
    check_seed(seed)
    space = LatentSpace(model, processor, batch_size, quiet=True)
    if not space.conditions:
        raise ValueError(f"evaluate_forms needs a Seq2SeqCVAE; got {type(model).__name__}. Use evaluate_vae.")
    rows = as_table(table, space.conditions)
    training = None if training_table is None else as_table(training_table, space.conditions, "training_table")
    report = conversion_figures(space, processor.examples(rows, "any"))
    if training is not None:
        latents = torch.randn(n, space.latent_size, generator=torch.Generator().manual_seed(int(seed)))
        samples = list(zip(*(space.decode(latents, condition=name) for name in space.conditions), strict=True))
        seen = {word for row in training for word in row}
        report |= {"rows_seen_in_training": sum(not seen.isdisjoint(row) for row in rows)}
        report |= gaussian_scores(samples, training)
    return report


def conversion_figures(space: LatentSpace, dataset: Any) -> dict[str, Any]:
    """The figures of those rows whose two forms differ. There are none without such rows."""
    words, targets = all_inputs(dataset, space.processor), all_targets(dataset, space.processor)
    forms = zip(words.conditions or (), targets.conditions or (), strict=True)
    if not (changes := [row for row, (source, target) in enumerate(forms) if source != target]):
        return {}
    words, targets = words.take(changes), targets.take(changes)
    found = map(folded, space.conjugate(words.texts, words.conditions, targets.conditions))
    compared = list(zip(found, map(folded, targets.texts), strict=True))
    return {
        "conversions": len(changes),
        "conversion_accuracy": sum(word == target for word, target in compared) / len(changes),
        "conversion_bleu": sum(character_bleu(word, target) for word, target in compared) / len(changes),
    }


def character_bleu(word: str, reference: str) -> float:
    """BLEU-4 over letters, 0 to 1, as the tense exercise defines it. sacrebleu lacks its weights for short words."""
    weights = [0.33] * 3 if len(reference) == 3 else [0.25] * 4
    total = 0.0
    for order, weight in enumerate(weights, 1):
        ours, theirs = _ngrams(word, order), _ngrams(reference, order)
        matches = (ours & theirs).total()
        if order == 1 and not matches:
            return 0.0
        total += weight * math.log((matches or _NO_MATCH) / max(1, ours.total()))
    return math.exp(total + min(0, 1 - len(reference) / len(word)))


def _ngrams(word: str, order: int) -> Counter[str]:
    return Counter(word[start : start + order] for start in range(len(word) - order + 1))


def gaussian_scores(samples: Sequence[Sequence[str]], training: Sequence[Sequence[str]]) -> dict[str, Any]:
    """The row score counts repeats on both sides, so it means little without the number of distinct rows."""
    words = [word for row in samples for word in row]
    known_rows = Counter(map(tuple, training))
    return {
        "sampled_rows": len(samples),
        "gaussian_word_score": len(set(words) & {word for row in training for word in row}) / len(words),
        "gaussian_row_score": sum(known_rows[tuple(row)] for row in samples) / len(samples),
        "distinct_rows": len(set(map(tuple, samples))),
    }
