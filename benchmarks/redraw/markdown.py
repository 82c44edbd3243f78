"""Cells and tables."""

from collections.abc import Iterable, Sequence
from statistics import mean, stdev
from typing import Any

from optimus_hf.models.card import _plain as plain

__all__ = ["figure", "filled_table", "number", "over_trials", "plain", "table", "with_error"]


def table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(plain(str(cell)) for cell in cells)} |" for cells in lines)


def filled_table(rows: Sequence[dict[str, str]]) -> str:
    """A column for each title that any row has."""
    titles = list(dict.fromkeys(title for row in rows for title in row))
    return table(titles, ([row.get(title, "–") for title in titles] for row in rows))


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return "–" if value is None else f"{round(value, digits) + 0.0:{sign}.{digits}f}"  # the sum turns -0 into 0


def figure(figures: dict[str, Any], name: str, digits: int = 2) -> str:
    """One figure of a report, with its standard error."""
    return with_error(figures.get(name), figures.get(f"{name}_stderr"), digits)


def with_error(value: float | None, error: float | None, digits: int = 3) -> str:
    return number(value, digits) + ("" if value is None or error is None else f" ± {error:.{digits}f}")


def over_trials(values: list[float], sign: str = "") -> str:
    error = f" ± {stdev(values) / len(values) ** 0.5:.3f}" if len(values) > 1 else ""
    return number(mean(values), sign=sign) + error
