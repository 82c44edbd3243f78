"""Activation checkpointing for a single forward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint


@contextmanager
def recomputing(model: nn.Module, before_layer: Callable[[], None]) -> Iterator[None]:
    """Stacked layers that run in this context keep only their inputs, and run again in the backward pass.

    The gradients are the same, dropout included. transformers' own switch is meant for a whole run: it also makes the
    embeddings of frozen backbones require gradients. `before_layer` is called in both passes.
    """

    def run(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before_layer()
        return forward(*args, **kwargs)

    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    layers = [layer for stack in stacks for layer in stack if "forward" not in vars(layer)]
    for layer in layers:
        layer.forward = partial(checkpoint, partial(run, layer.forward), use_reentrant=False)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
