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
    nats, units = nats.double(), units.double()
    rate = nats.sum() / units.sum()
    error = _standard_error(nats - rate * units) / units.mean()
    return {name: finite(rate.exp()), f"{name}_stderr": finite(rate.exp() * error)}


def _standard_error(values: Tensor) -> float:
    return values.std().item() / math.sqrt(len(values)) if len(values) > 1 else math.nan
