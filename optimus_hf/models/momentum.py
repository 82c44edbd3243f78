"""The CEAE's momentum encoder: a moving average of the weights that train."""

import logging
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

logger = logging.getLogger(__name__)

_ENCODING_PARTS = ("encoder.", "posterior_head.", "condition_embedding.")


class MomentumEncoder:
    """It belongs to a run, like the optimiser, so a saved model has none. Frozen weights are shared, not copied."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}
        self.attended = False  # whether a callback moves it, or the user has been told that none does

    @torch.no_grad()
    def encode(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """The codes under the averaged weights. The model's running batch statistics are left alone."""
        if not self.attended:
            self.attended = True
            logger.warning(
                "This CEAE trains without a BetaScheduleCallback, so it gets no noise and its momentum encoder stands "
                "still. Use VAETrainer, or give the callback to your Trainer."
            )
        statistics = {name: value.clone() for name, value in model.named_buffers() if "posterior_head." in name}
        replaced = {f"model.{name}": value for name, value in (self._averages(model) | statistics).items()}
        return functional_call(_Encoding(model), replaced, kwargs=inputs)

    @torch.no_grad()
    def update(self, model: Any) -> None:
        for name, average in self._averages(model).items():
            average.lerp_(model.get_parameter(name), 1 - model.config.ceae_momentum)

    def _averages(self, model: nn.Module) -> dict[str, Tensor]:
        self.weights = {
            name: self.weights[name].to(value) if name in self.weights else value.detach().clone()
            for name, value in model.named_parameters()
            if value.requires_grad and name.startswith(_ENCODING_PARTS)
        }
        return self.weights


class _Encoding(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Any) -> Tensor:
        return self.model.encode(**inputs).learned.mean
