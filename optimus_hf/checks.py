"""Argument checks. Each raises a `ValueError` that gives the rule and the value received."""

import math
from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral, Real
from typing import Any


class NotFiniteError(ValueError):
    """A model computed NaN or infinity."""

    def __init__(self, what: str, of_a_latent: bool = False) -> None:
        super().__init__(what, of_a_latent)

    def __str__(self) -> str:
        what, of_a_latent = self.args
        cause = "a latent is far too large, or " * of_a_latent
        return (
            f"The model's {what} are not finite: {cause}its weights hold NaN or overflow their type. Load it in "
            "float32, or if its training diverged, train it again."
        )


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_integer(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise ValueError(f"{name} must be a whole number{_bounds(minimum, maximum)}; got {value!r}.")


def check_number(name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> None:
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or not minimum <= value <= maximum:
        raise ValueError(f"{name} must be a finite number{_bounds(minimum, maximum)}; got {value!r}.")


def check_format(name: str, version: Any, newest: int) -> None:
    check_integer(name, version)
    if version > newest:
        raise ValueError(
            f"This model was saved in format {version}, and this release reads formats up to {newest}. "
            "Upgrade optimus-hf."
        )


def check_positive(name: str, value: Any) -> None:
    check_number(name, value)
    if value <= 0:
        raise ValueError(f"{name} must be above 0; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_seed(seed: Any) -> None:
    check_integer("seed", seed, 0, 2**32 - 1)  # the range NumPy accepts


def _check_divisor(name: str, value: Any) -> None:
    check_positive(name, value)
    check_number(name, value, 1e-30, 1e30)  # or the logits overflow


# `generate` meets a bad value for these only deep inside, and not always with a ValueError.
GENERATION_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "temperature": _check_divisor,
    "top_k": partial(check_integer, minimum=0),
    "top_p": partial(check_number, minimum=0, maximum=1),
    "num_beams": partial(check_integer, maximum=1000),
    "num_return_sequences": check_integer,
    "repetition_penalty": _check_divisor,
    "max_new_tokens": check_integer,
}


def _bounds(minimum: float, maximum: float) -> str:
    if maximum < math.inf:
        return f" from {minimum:,} to {maximum:,}"
    return f" of at least {minimum:,}" if minimum > -math.inf else ""
