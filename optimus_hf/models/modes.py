"""Running a model for inference, and giving it back in the mode that it had."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from threading import Lock

import torch
from torch import nn

_lock = Lock()
_users: Counter[nn.Module] = Counter()  # of each module that was training, and is lent out in evaluation mode


@contextmanager
def inference(*models: nn.Module) -> Iterator[None]:
    """No gradients, dropout or batch statistics. Each part trains again once the last thread has left the block."""
    with _lock:
        borrowed = [part for model in models for part in model.modules() if part.training or part in _users]
        _users.update(borrowed)
        for part in borrowed:
            part.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        with _lock:
            _users.subtract(borrowed)
            for part in set(borrowed):
                if not _users[part]:
                    del _users[part]
                    part.training = True


@contextmanager
def in_dtype(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """The weights come back unrounded, which they would not from `model.to`."""
    kept = [
        (tensor, tensor.data) for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point()
    ]
    try:
        for tensor, values in kept:
            tensor.data = values.to(dtype)
        yield
    finally:
        for tensor, values in kept:
            tensor.data = values
