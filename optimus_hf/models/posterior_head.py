"""Sentence features -> posterior."""

import torch
from torch import Tensor, nn

from ..latent.posterior import DiagonalGaussian

MEAN_NORMS = ("none", "batch", "layer")


class PosteriorHead(nn.Module):
    """One bias-free linear map to the mean and the log-variance, then an optional normalisation of the mean."""

    def __init__(self, hidden_size: int, latent_size: int, mean_norm: str, logvar_offset: float) -> None:
        super().__init__()
        self.linear = nn.Linear(hidden_size, 2 * latent_size, bias=False)
        self.logvar_offset = logvar_offset
        # No learned scale: the KL term would shrink it to zero, which is the collapse the norm is there to prevent.
        self.norm: nn.Module = nn.Identity()
        if mean_norm == "batch":
            self.norm = nn.BatchNorm1d(latent_size, affine=False)
        elif mean_norm == "layer":
            self.norm = nn.LayerNorm(latent_size, elementwise_affine=False)

    def forward(self, features: Tensor) -> DiagonalGaussian:
        # KL is exponential in the log-variance, so this small map stays out of autocast and returns float32.
        with torch.autocast(features.device.type, enabled=False):
            mean, logvar = self.linear(features.to(self.linear.weight.dtype)).chunk(2, dim=-1)
            return DiagonalGaussian(self.norm(mean).float(), logvar.float() + self.logvar_offset)
