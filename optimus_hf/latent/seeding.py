"""Repeatable sampling."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..checks import check_seed


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back afterwards. `None` changes nothing.

    `generate` takes no generator, so the global state is the only way to seed it.
    """
    if seed is None:
        yield
        return
    check_seed(seed)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    devices = range(torch.accelerator.device_count()) if accelerator else []
    with torch.random.fork_rng(devices, device_type=accelerator.type if accelerator else "cuda"):
        torch.manual_seed(seed)
        yield
