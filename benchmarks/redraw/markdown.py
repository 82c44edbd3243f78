"""Cells and tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from optimus_hf.models.card import _plain as plain

__all__ = ["number", "plain", "table", "with_error"]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(plain(str(cell)) for cell in cells)} |" for cells in lines)


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def with_error(value: float | None, error: float | None, digits: int = 3) -> str:
    return number(value, digits) + ("" if value is None or error is None else f" ± {error:.{digits}f}")
