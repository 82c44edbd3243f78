"""A dataset's rows -> batches, through a processor."""

import random
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from ..models.inputs import Inputs
from ..models.sentences import as_sentences

TEXT_COLUMN = "text"


@dataclass
class TextCollator:
    """Tokenizes and pads the text of a batch of rows. Other columns, such as labels, are left out."""

    processor: Any
    skipped: int = 0  # the next batches, which a resumed run will throw away: they are not tokenized

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        if self.skipped:
            self.skipped -= 1
            return {}
        if not self.processor.conditions:
            return dict(self.processor([_text_of(row) for row in rows], return_tensors="pt"))
        words, targets = all_inputs(rows, self.processor), all_targets(rows, self.processor)
        columns = {"condition": words.conditions, "target": targets.texts, "target_condition": targets.conditions}
        return dict(self.processor(words.texts, return_tensors="pt", **columns))


def measure_dataset(dataset: Any, processor: Any, name: str) -> list[int]:
    """The length of every row in tokens. It raises now for any row that the collator would refuse mid-run."""
    if isinstance(dataset, str | Mapping):
        raise ValueError(f"{name} must be a dataset or a list of rows; got {type(dataset).__name__}. Pass one split.")
    if hasattr(dataset, "iloc"):
        raise ValueError(f"{name} is a pandas object. Pass Dataset.from_pandas(frame), or a list of its sentences.")
    if not len(dataset):
        raise ValueError(f"{name} is empty. Give it at least one sentence.")
    texts = all_texts(dataset)
    try:
        if processor.conditions:
            all_inputs(dataset, processor)
            processor.count_tokens(all_targets(dataset, processor).texts, check=True)
        lengths = processor.count_tokens(texts, check=True)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    processor._warn_of_unknown_words(texts, name)
    return lengths


def token_counts(dataset: Any, processor: Any, vocabulary: int, seed: int) -> Tensor:
    """How often the decoder writes each token, in up to 100,000 rows."""
    texts = as_sentences(all_texts(some_rows(dataset, 100_000, seed)))
    counts = torch.zeros(vocabulary, dtype=torch.long)
    for start in range(0, len(texts), 1024):
        tokens = list(chain.from_iterable(processor._pieces(texts[start : start + 1024])))
        counts += torch.tensor(tokens, dtype=torch.long).bincount(minlength=vocabulary)
    counts[processor.tokenizer.eos_token_id] += len(texts)
    return counts


def all_texts(dataset: Any) -> list[str]:
    if not isinstance(dataset, Sized):
        return [_text_of(row) for row in dataset]
    rows: Any = dataset
    columns = getattr(rows, "column_names", None) or ()
    if TEXT_COLUMN in columns:
        return list(rows[TEXT_COLUMN][:])  # one read of the column, far quicker than one read a row
    return [_text_of(rows[index]) for index in range(len(rows))]


def some_rows(dataset: Any, count: int, seed: int) -> list[Any]:
    """Up to `count` rows in random order: any rows of a dataset, or the first rows of a stream."""
    if not isinstance(dataset, Sized):
        dataset = list(islice(dataset, count))
    rows = random.Random(seed).sample(range(len(dataset)), min(count, len(dataset)))
    return [dataset[row] for row in rows]


def characters_of(row: Any) -> int:
    """A guide to a row's tokens that costs nothing. Every process sorts the whole stream, so tokenizing would."""
    return len(str(_text_of(row)))


def all_inputs(dataset: Any, processor: Any) -> Inputs:
    """What the encoder reads."""
    conditions = [_cells(row).get("condition") for row in dataset] if processor.conditions else None
    return Inputs.of(all_texts(dataset), conditions, processor.conditions)


def all_targets(dataset: Any, processor: Any) -> Inputs:
    """What a CVAE writes."""
    rows = list(map(_cells, dataset))
    if any("target_condition" in row and "target" not in row for row in rows):
        raise ValueError("A row has a target_condition and no target. Give it the word to write, or remove that.")
    texts = [row["target"] if "target" in row else _text_of(row) for row in rows]
    return Inputs.of(texts, [row.get("target_condition") or row.get("condition") for row in rows], processor.conditions)


def _cells(row: Any) -> Mapping[str, Any]:
    return row if isinstance(row, Mapping) else {TEXT_COLUMN: row}


def _text_of(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    if TEXT_COLUMN not in row:
        raise ValueError(
            f"The dataset has no {TEXT_COLUMN!r} column, only {', '.join(map(repr, row))}. "
            f"Rename one with dataset.rename_column(name, {TEXT_COLUMN!r}), "
            "or pass a data_collator for tokenized rows."
        )
    return row[TEXT_COLUMN]
