"""Corpus BLEU as a local `evaluate` metric, since `evaluate.load("sacrebleu")` needs the network."""

from tempfile import TemporaryDirectory
from typing import Any

import datasets
import evaluate
import numpy as np
from sacrebleu import BLEU

_GROUPS = 20
_ROWS_AT_ONCE = 1000


class CorpusBleu(evaluate.Metric):
    """sacrebleu's corpus BLEU with its default settings, a jackknife standard error, and sacrebleu's signature."""

    def __init__(self, letters: bool = False) -> None:
        self.letters = letters  # a single word has no word n-grams
        with TemporaryDirectory() as unused:  # evaluate makes a cache folder, even when it keeps all in memory
            super().__init__(keep_in_memory=True, cache_dir=unused)

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features({"predictions": datasets.Value("string"), "references": datasets.Value("string")})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        # A corpus may be tokenized already, and is scored as it is.
        bleu = BLEU(force=True, tokenize="char" if self.letters else None)
        groups = min(_GROUPS, len(references))
        # BLEU is a function of summed counts. Summing them in pieces keeps sacrebleu from holding every n-gram.
        counts = np.zeros((groups, 10), dtype=np.int64)
        for group in range(groups):
            ours, theirs = predictions[group::groups], references[group::groups]
            for start in range(0, len(theirs), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                piece = bleu.corpus_score(ours[rows], [theirs[rows]])
                counts[group] += [*piece.counts, *piece.totals, piece.sys_len, piece.ref_len]

        def score(row: np.ndarray) -> float:
            return BLEU.compute_bleu(row[:4].tolist(), row[4:8].tolist(), row[8], row[9], bleu.smooth_method).score

        without_each = [score(counts.sum(0) - row) for row in counts]
        return {
            "bleu": min(score(counts.sum(0)), 100.0),  # a perfect score rounds to just over
            "bleu_stderr": float(np.sqrt((groups - 1) * np.var(without_each))) if groups > 1 else None,
            "bleu_signature": str(bleu.get_signature()),
        }
