"""A dataset's rows -> batches, through a processor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

TEXT_COLUMN = "text"


@dataclass
class TextCollator:
    """Tokenizes and pads the text of a batch of rows. Other columns, such as labels, are left out."""

    processor: Any

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        return dict(self.processor([_text_of(row) for row in rows], return_tensors="pt"))


def measure_dataset(dataset: Any, processor: Any, name: str) -> list[int]:
    """The length of every row in tokens. It raises now for any row that the collator would refuse mid-run."""
    if isinstance(dataset, str | Mapping):
        raise ValueError(f"{name} must be a dataset or a list of rows; got {type(dataset).__name__}. Pass one split.")
    if not len(dataset):
        raise ValueError(f"{name} is empty. Give it at least one sentence.")
    if TEXT_COLUMN in (getattr(dataset, "column_names", None) or ()):
        texts = dataset[TEXT_COLUMN][:]  # one read of the column, far quicker than one read a row
    else:
        texts = [_text_of(dataset[index]) for index in range(len(dataset))]
    try:
        return processor.count_tokens(texts, check=True)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None


def _text_of(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    if TEXT_COLUMN not in row:
        raise ValueError(
            f"The dataset has no {TEXT_COLUMN!r} column, only {', '.join(map(repr, row))}. "
            f"Rename one with dataset.rename_column(name, {TEXT_COLUMN!r})."
        )
    return row[TEXT_COLUMN]
