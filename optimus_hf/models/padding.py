"""Tokenized rows -> a padded batch. Each half of a model has its own length, padding token and side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Number
from typing import Any

from ..checks import check_integer

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Half:
    """The columns that go by one mask, each with the value that pads it."""

    mask: str
    fillers: dict[str, int]
    side: str = "right"


def strategy_of(padding: Any) -> str:
    """transformers' name for a `padding` argument."""
    name = "longest" if padding is True else "do_not_pad" if padding is False else getattr(padding, "value", padding)
    if name not in ("longest", "max_length", "do_not_pad"):
        raise ValueError(f"padding must be True, False, 'longest' or 'max_length'; got {padding!r}.")
    return name


def padded(columns: Columns, halves: Sequence[Half], strategy: str, max_length: int, multiple: int | None) -> Columns:
    """Rows that are padded already lose that padding first. It is known by the mask, since it may be the end token."""
    if multiple is not None:
        check_integer("pad_to_multiple_of", multiple)
    columns = dict(columns)
    for half in halves:
        if not (names := [name for name in half.fillers if name in columns]):
            continue
        masks = columns.setdefault(half.mask, [[1] * len(row) for row in columns[names[0]]])
        width = max(map(sum, masks))
        if strategy == "max_length":
            if width > max_length:
                raise ValueError(f"A row has {width} tokens, and max_length is {max_length}. Tokenize with truncation.")
            width = max_length
        width = 0 if strategy == "do_not_pad" else width + -width % (multiple or 1)
        for name in (*names, half.mask):
            rows = [list(compress(row, mask)) for row, mask in zip(columns[name], masks, strict=True)]
            gaps = [[half.fillers.get(name, 0)] * (width - len(row)) for row in rows]
            columns[name] = list(map(list.__add__, *((gaps, rows) if half.side == "left" else (rows, gaps))))
    return columns


def columns_of(features: Any, inputs: Sequence[str]) -> Columns:
    """From rows or columns. Of those that are not among `inputs`, only a column of numbers can join a batch."""
    if not isinstance(features, Mapping):
        rows = list(features)
        names = rows[0] if rows and isinstance(rows[0], Mapping) else ()
        features = {name: [row[name] for row in rows] for name in names}
    if "input_ids" not in features and "encoder_input_ids" not in features:
        raise ValueError("pad needs rows that the processor has tokenized. Use dataset.map with it first.")
    columns: Columns = {}
    for name, column in features.items():
        cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in column]
        if name in inputs:
            columns[name] = [_unbatched(cell, "condition" in name) for cell in cells]
        elif all(isinstance(cell, Number) for cell in cells):
            columns[name] = cells
    if "labels" in columns:  # DataCollatorWithPadding would put a class in the place of the tokens to predict
        columns = {name: cells for name, cells in columns.items() if name not in ("label", "label_ids")}
    return columns


def _unbatched(cell: Any, is_number: bool) -> Any:
    """A row that was tokenized alone is a batch of one."""
    return cell[0] if isinstance(cell, list) and len(cell) == 1 and (is_number or isinstance(cell[0], list)) else cell
