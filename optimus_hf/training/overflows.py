"""Batches that overflow in float16. The gradient scaler skips their step, so they must leave no other trace."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..models.posterior_head import batch_norms
from .loss_terms import diverged

MAX_IN_A_ROW = 50  # batches. Weights that overflow on every input never recover, since no step is taken.


class Overflows:
    """Its counts stay on the device, so that a step does not wait for it."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._norms = list(batch_norms(model).values())
        self._last_loss, self._in_a_row = torch.zeros(2, device=device)

    def step(self, run_batch: Callable[[], Tensor]) -> Tensor:
        """The batch's loss for the logs, or else the last finite one."""
        statistics = [(buffer, buffer.clone()) for norm in self._norms for buffer in norm.buffers()]
        loss = run_batch()
        for buffer, before in statistics:
            buffer.copy_(buffer.where(buffer.isfinite(), before))
        self._last_loss = loss.where(loss.isfinite(), self._last_loss)
        self._in_a_row = (self._in_a_row + 1) * ~loss.isfinite()
        return self._last_loss

    def check(self, gather: Callable[[Tensor], Tensor], step: int, run_batches: int) -> None:
        """Raise, on every process, if one has stopped giving finite losses, or has given none in a shorter run."""
        if gather(self._in_a_row[None]).max() >= min(MAX_IN_A_ROW, run_batches):
            raise diverged("loss", step)
