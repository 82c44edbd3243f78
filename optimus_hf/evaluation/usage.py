"""How much the encoder puts in the latent: mutual information and active units."""

import math

import torch
from torch import Tensor

from ..latent.posterior import DiagonalGaussian

ACTIVE_VARIANCE = 0.01  # Burda et al. 2016
_ROWS_AT_ONCE = 128


def pointwise_information(posterior: DiagonalGaussian, generator: torch.Generator) -> Tensor:
    """log q(z|x) − log q(z) at one z ~ q(z|x) for each of N sentences, where q(z) is the mean of their posteriors.

    The mean of these `[N]` values estimates the mutual information between sentence and latent. It has the same
    expectation as the original's estimator. Using one z in both terms cancels most of the noise, and keeps every
    value at or under ln N.
    """
    mean, logvar = posterior.mean.double(), posterior.logvar.double()
    mean = mean - mean.mean(0)  # the result ignores a shift, and the expanded square below loses less without one
    precision = (-logvar).exp()
    weighted_mean = mean * precision
    offset, log_determinant = (mean * weighted_mean).sum(1), logvar.sum(1)
    values = []
    for rows in torch.arange(len(mean)).split(_ROWS_AT_ONCE):
        noise = torch.randn(len(rows), mean.shape[1], generator=generator, dtype=torch.float64)
        z = mean[rows] + (0.5 * logvar[rows]).exp() * noise
        distances = (z.square() @ precision.T - 2 * z @ weighted_mean.T + offset).clamp_min(0)  # [rows, N]
        own = torch.arange(len(rows)), rows
        distances[own] = noise.square().sum(1)  # exact, however narrow the posterior
        log_densities = -0.5 * (distances + log_determinant)
        values.append(log_densities[own] - log_densities.logsumexp(1) + math.log(len(mean)))
    return torch.cat(values)


class ActiveUnits:
    """Counts the dimensions whose posterior mean varies across sentences, a chunk of sentences at a time."""

    def __init__(self, latent_size: int) -> None:
        self.sentences = 0
        self.sums = torch.zeros(2, latent_size, dtype=torch.float64)

    def add(self, means: Tensor) -> "ActiveUnits":
        self.sentences += len(means)
        self.sums += torch.stack([means.double().sum(0), means.double().square().sum(0)])
        return self

    def count(self) -> int:
        total, squares = self.sums
        variance = (squares - total.square() / self.sentences) / max(1, self.sentences - 1)
        return int((variance >= ACTIVE_VARIANCE).sum())
