"""Random draws that depend on a seed and a row's number alone, and leave torch's own random state as it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.overrides import TorchFunctionMode

from ..checks import check_seed

_BLOCK = 64  # rows that share a generator
_CHILDREN, _ROWS, _BLOCKS = range(3)  # keep the uses of one seed apart
_borrowing = RLock()


def settled(seed: int | None) -> int:
    """`seed`, or else one from torch's random state, so that `set_seed` makes an unseeded call repeatable."""
    if seed is None:
        return int(torch.randint(2**32, ()))
    check_seed(seed)
    return int(seed)


def child_seed(seed: int, *path: int) -> int:
    """An unrelated seed for each `path`."""
    return _seeds(seed, (_CHILDREN, *path), 1)[0]


def row_seeds(seed: int, n: int) -> list[int]:
    """A seed for each of `n` rows. A larger `n` only adds to them."""
    return _seeds(seed, (_ROWS,), n)


def draw_rows(seed: int, n: int, draw: Callable[[int, Generator], Tensor]) -> Tensor:
    """`n` rows from `draw(count, generator)`. A larger `n` only adds to them."""
    blocks = _seeds(seed, (_BLOCKS,), -(-n // _BLOCK))
    return torch.cat([draw(_BLOCK, Generator().manual_seed(block)) for block in blocks])[:n]


def _seeds(seed: int, path: tuple[int, ...], n: int) -> list[int]:
    return np.random.SeedSequence(seed, spawn_key=path).generate_state(n).tolist()


class SampledByRow(TorchFunctionMode):
    """In this thread, `generate` draws each row's tokens from a generator of that row's seed.

    It takes no generator, and even after a logits processor has made the choice it would draw from the global one.
    Standing in for its `torch.multinomial` serves beams too, and leaves every warper as it is.
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = seeds
        self._generators: dict[tuple[int, int], Generator] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not torch.multinomial or "generator" in kwargs:
            return func(*args, **kwargs)
        chances, drawn = args[0], []
        rows = chances.reshape(-1, chances.shape[-1])
        each = -(-len(rows) // len(self._seeds))  # several sequences from one latent are consecutive
        for number, row in enumerate(rows):
            if (place := divmod(number, each)) not in self._generators:
                self._generators[place] = Generator(row.device).manual_seed(child_seed(self._seeds[place[0]], place[1]))
            drawn.append(func(row, *args[1:], **kwargs, generator=self._generators[place]))
        return torch.stack(drawn).view(*chances.shape[:-1], -1)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For training, whose layers take no generator: seeds torch inside the block, and restores its state afterwards."""
    check_seed(seed)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    devices = range(torch.accelerator.device_count()) if accelerator else []
    with _borrowing, torch.random.fork_rng(devices, device_type=accelerator.type if accelerator else "cuda"):
        torch.manual_seed(seed)
        yield
