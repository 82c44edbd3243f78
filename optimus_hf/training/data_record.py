"""What a checkpoint records of the training data, so that a run is never resumed on other data."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.collator import all_pairs, all_texts
from ..models.sentences import tidy

logger = logging.getLogger(__name__)

_TEXT, _LENGTHS = "train_text_fingerprint", "train_data_fingerprint"  # checkpoints of formats 1 to 3 have the second
_STREAM_ORDER = ("seed", "data_seed", "train_sampling_strategy")


@dataclass(frozen=True)
class DataRecord:
    """Hashes of a dataset's rows, or of a stream's first ones. They give none of its text away."""

    text: str
    lengths: str
    was_tidy: bool
    is_stream: bool

    @classmethod
    def of(cls, dataset: Any, processor: Any, lengths: list[int], is_stream: bool, also: Iterable[Any]) -> "DataRecord":
        """`also` is what a run reads beside its rows' text."""
        is_cvae = hasattr(processor, "conditions") and not is_stream
        texts = [word for pair in all_pairs(dataset) for word in pair] if is_cvae else all_texts(dataset)
        rows = (f"{tidy(text)}\t{getattr(text, 'condition', '')}" for text in texts)
        was_tidy = all(tidy(text) == text.strip() for text in texts)
        return cls(_hash(rows, map(json.dumps, also)), _hash([str(lengths)], end=""), was_tidy, is_stream)

    def saved(self) -> dict[str, str]:
        return {_TEXT: self.text}

    def check(self, checkpoint: Path, saved: Mapping[str, Any], args: Any) -> None:
        if saved.get(_TEXT, self.text) == self.text and saved.get(_LENGTHS) in (None, self.lengths):
            return
        reordered = self.is_stream and any(saved.get(name) != getattr(args, name) for name in _STREAM_ORDER)
        if _TEXT not in saved and not self.was_tidy:  # its lengths counted the extra spaces
            logger.warning(f"{checkpoint} is from an earlier release, so the data cannot be checked against it.")
            return
        order = ", or on this stream in another order" * reordered
        raise ValueError(
            f"{checkpoint} was trained on other sentences{order}. Resume with the first run's data and seed. To train "
            f"on these, start a new run from its weights (--model {checkpoint}) in another folder."
        )


def _hash(*parts: Iterable[str], end: str = "\n") -> str:
    digest = hashlib.sha256()
    for lines in parts:
        for line in lines:
            digest.update((line + end).encode())
    return digest.hexdigest()[:16]
