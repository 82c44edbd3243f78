"""Typed values, as JSON, Parquet, worksheets and datasets hold them -> text."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from typing import Any

from .rows import Columns, Record


def batch_records(
    batches: Iterable[dict[Any, list[Any]]], chosen: Sequence[Any], classes: Sequence[str] | None, all_columns: bool
) -> Iterator[Record]:
    """`chosen` names the columns of the text, the label and the pair."""
    rows = (dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True))
    for number, values in enumerate(rows, 1):
        yield record_of("row", number, values, chosen, all_columns, classes)


def record_of(
    unit: str,
    number: int,
    values: dict[str, Any],
    chosen: Sequence[Any],
    all_columns: bool,
    classes: Sequence[str] | None = None,
) -> Record:
    """`classes` are the names that a dataset gives to its labels 0, 1, ...; there, -1 stands for no label."""
    text, label, pair = map(values.get, chosen)
    for value in (text, pair):
        if isinstance(value, list | dict):
            raise ValueError(
                f"on {unit} {number:,} the text is a {type(value).__name__}. Make it a string, or name another "
                "--text-column."
            )
    if classes and isinstance(label, int) and label < len(classes):
        label = values[chosen[1]] = classes[label] if label >= 0 else None
    columns = Columns(values, chosen[0], chosen[1]) if all_columns else None
    try:
        return number, as_text(text), as_text(label), as_text(pair), columns
    except UnicodeDecodeError:
        raise ValueError(f"{unit} {number:,} holds bytes that are not UTF-8. Name another --text-column.") from None


def as_text(value: Any) -> str:
    """As a CSV file of the same table would have it. A missing value is empty."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
