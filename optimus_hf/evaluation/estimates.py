"""Figures with their standard errors. One that is undefined or overflows is `None`, so a report is valid JSON."""

import math

from torch import Tensor

Figures = dict[str, float | None]


def finite(value: float | Tensor) -> float | None:
    return float(value) if math.isfinite(value) else None


def mean_of(name: str, values: Tensor) -> Figures:
    """The mean over sentences. Its standard error covers both the choice of sentences and any sampling noise."""
    values = values.double()
    return {name: finite(values.mean()), f"{name}_stderr": finite(_standard_error(values))}


def perplexity_of(name: str, nats: Tensor, units: Tensor) -> Figures:
    """exp(Σ nats / Σ units). The standard error is that of a ratio of means, by the delta method."""
    rate, influence = _rate(nats, units)
    return {name: finite(rate.exp()), f"{name}_stderr": finite(rate.exp() * _standard_error(influence))}


def perplexity_ratio(name: str, above: tuple[Tensor, Tensor], below: tuple[Tensor, Tensor]) -> Figures:
    """One perplexity over another. Each is given as its nats and units, and their rows are paired."""
    (upper, upper_influence), (lower, lower_influence) = _rate(*above), _rate(*below)
    ratio = (upper - lower).exp()
    return {name: finite(ratio), f"{name}_stderr": finite(ratio * _standard_error(upper_influence - lower_influence))}


def _rate(nats: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """Nats per unit, and each row's first-order effect on that."""
    nats, units = nats.double(), units.double()
    rate = nats.sum() / units.sum()
    return rate, (nats - rate * units) / units.mean()


def _standard_error(values: Tensor) -> float:
    return values.std().item() / math.sqrt(len(values)) if len(values) > 1 else math.nan
