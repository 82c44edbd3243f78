"""What a checkpoint records of the training data, so that a run is never resumed on other data."""

import hashlib
import json
import logging
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..data.collator import all_inputs, all_targets, all_texts

logger = logging.getLogger(__name__)

TEXT_KEY, _LENGTHS_KEY = "train_text_fingerprint", "train_data_fingerprint"  # formats 1 to 3 have the second


class Fingerprint(NamedTuple):
    """Hashes of a dataset's rows, or of a stream's first ones. They give none of its text away."""

    text: str
    lengths: str | None  # None if a row has extra spaces, which the lengths in formats 1 to 3 counted

    @classmethod
    def of(cls, dataset: Any, processor: Any, lengths: list[int], also: Iterable[Any]) -> "Fingerprint":
        inputs = all_inputs(dataset, processor)
        targets = all_targets(dataset, processor).keys() if processor.conditions else ()
        was_tidy = inputs.texts == [text.strip() for text in all_texts(dataset)]
        return cls(_hash(chain(inputs.keys(), targets, also)), _hash([lengths]) if was_tidy else None)

    def check(self, checkpoint: Path, saved: dict[str, Any]) -> None:
        key, ours = (TEXT_KEY, self.text) if TEXT_KEY in saved else (_LENGTHS_KEY, self.lengths)
        if not (ours and saved.get(key)):
            logger.warning(f"{checkpoint} has no record of its sentences, so the data cannot be checked against it.")
        elif saved[key] != ours:
            raise ValueError(
                f"{checkpoint} was trained on other sentences, or on this stream in another order. Resume with the "
                f"first run's data and seed. To train on these, start a new run from its weights (--model "
                f"{checkpoint}) in another folder."
            )


def _hash(rows: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps(row).encode())
    return digest.hexdigest()[:16]
