"""Sentence features -> posterior."""

import torch
from torch import Tensor, nn

from ..latent.posterior import DiagonalGaussian
from .configuration import TextVAEConfig


class PosteriorHead(nn.Module):
    """One bias-free linear map to the mean and the log-variance, then an optional normalisation of the mean.

    A deterministic model has only the mean, and its log-variance is −inf.
    """

    def __init__(self, hidden_size: int, latent_size: int, config: TextVAEConfig) -> None:
        super().__init__()
        self.deterministic, self.logvar_offset = config.deterministic, config.logvar_offset
        self.linear = nn.Linear(hidden_size, latent_size if self.deterministic else 2 * latent_size, bias=False)
        # No learned scale: the KL term would shrink it to zero, which is the collapse the norm is there to prevent.
        self.scale = config.mean_scale
        self.shift = nn.Parameter(torch.zeros(latent_size)) if config.bn_learned_shift else None
        self.norm: nn.Module = nn.Identity()
        if config.mean_norm == "batch":
            self.norm = nn.BatchNorm1d(latent_size, affine=False)
        elif config.mean_norm == "layer":
            self.norm = nn.LayerNorm(latent_size, elementwise_affine=False)

    def forward(self, features: Tensor) -> DiagonalGaussian:
        # KL is exponential in the log-variance, so this small map stays out of autocast and returns float32.
        with torch.autocast(features.device.type, enabled=False):
            raw = self.linear(features.to(self.linear.weight.dtype))
            mean, logvar = (raw, torch.full_like(raw, -torch.inf)) if self.deterministic else raw.chunk(2, dim=-1)
            mean = self.scale * self.norm(mean).float()
            if self.shift is not None:
                mean = mean + self.shift
            return DiagonalGaussian(mean, logvar.float() + self.logvar_offset)
