"""Which of the sentences that a model wrote it can read again."""

from typing import Any

from ..models.sentences import tidy


def encodable_rows(processor: Any, written: list[str]) -> list[int]:
    """The places of the sentences that are neither empty nor too long for `processor`."""
    rows = [row for row, text in enumerate(written) if tidy(text)]
    lengths = processor.count_tokens([written[row] for row in rows]) if rows else []
    return [row for row, length in zip(rows, lengths, strict=True) if length <= processor.max_length]
