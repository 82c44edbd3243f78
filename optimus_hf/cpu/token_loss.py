"""Cross-entropy over a large vocabulary, without float32 copies of all the logits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .switch import is_transformed, is_tuned

_LOGITS_IN_CACHE = 2**20  # on a CPU, this many go through the softmax at once
_LOGITS_AT_ONCE = 2**23  # and this many are computed at once, unless a backward pass needs them all


def token_losses(head: nn.Module, hidden: Tensor, targets: Tensor, vocabulary: int) -> Tensor:
    """−log softmax(head(hidden))[target] in float32, for `hidden` `[tokens, size]` and `targets` `[tokens]`."""
    if torch.is_grad_enabled() or not _in_pieces(hidden):
        return logit_losses(head(hidden), targets)
    rows = max(1, _LOGITS_AT_ONCE // vocabulary)
    pieces = zip(hidden.split(rows), targets.split(rows), strict=True)
    return torch.cat([_PiecewiseLosses.apply(head(states), wanted) for states, wanted in pieces])


def logit_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """The same, for a caller that needs the logits too."""
    return _PiecewiseLosses.apply(logits, targets) if _in_pieces(logits) else _losses(logits, targets)


def _in_pieces(rows: Tensor) -> bool:
    return rows.is_cpu and bool(len(rows)) and is_tuned() and not is_transformed()


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), targets, reduction="none")


def _pieces(logits: Tensor) -> list[slice]:
    rows = max(1, _LOGITS_IN_CACHE // logits.shape[1])
    return [slice(start, start + rows) for start in range(0, len(logits), rows)]


class _PiecewiseLosses(torch.autograd.Function):
    """Keeps the logits as they came, and computes the softmax again for the gradient."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return torch.cat([_losses(logits[rows], targets[rows]) for rows in _pieces(logits)])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        gradient = torch.empty_like(logits)
        for rows in _pieces(logits):
            weights = upstream[rows, None]
            piece = logits[rows].float().softmax(1) * weights
            gradient[rows] = piece.scatter_add_(1, targets[rows, None], -weights)
        return gradient, None
