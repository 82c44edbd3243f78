"""Sentence features -> posterior."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..latent.posterior import Posterior
from ..latent.regularizers import Regularizer


class PosteriorHead(nn.Module):
    """One bias-free linear map to a location and a spread. A regulariser may normalise the location."""

    def __init__(self, features: int, size: int, config: Any, regularizers: Iterable[Regularizer]) -> None:
        super().__init__()
        self.size, self.config, self.family = size, config, Posterior.named(config.posterior)
        self.linear = nn.Linear(features, size + self.family.spread_size(size), bias=False)
        self.norm: nn.Module = nn.Identity()
        self.scale, self.shift = 1.0, None
        for regularizer in regularizers:
            regularizer.prepare_head(self, size, config)

    def forward(self, features: Tensor) -> Posterior:
        # KL is exponential in a log-variance, so this small map stays out of autocast and returns float32.
        with torch.autocast(features.device.type, enabled=False):
            raw = self.linear(features.to(self.linear.weight.dtype))
            location = self.scale * self.norm(raw[..., : self.size]).float()
            if self.shift is not None:
                location = location + self.shift
            return self.family.from_encoder(location, raw[..., self.size :].float(), self.config)


def batch_norms(model: nn.Module) -> dict[str, nn.Module]:
    """By name, the layers that normalise over a batch, on one process or across several."""
    return {name: part for name, part in model.named_modules() if isinstance(part, nn.BatchNorm1d | nn.SyncBatchNorm)}
