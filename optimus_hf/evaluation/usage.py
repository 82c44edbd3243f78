"""How much the encoder puts in the latent: mutual information and active units."""

import math

import torch
from torch import Tensor

from ..latent.posterior import Posterior

ACTIVE_VARIANCE = 0.01  # Burda et al. 2016
_ROWS_AT_ONCE = 128


def pointwise_information(posterior: Posterior, generator: torch.Generator) -> Tensor:
    """log q(z|x) − log q(z) at one z ~ q(z|x) for each of N sentences, where q(z) is the mean of their posteriors.

    The mean of these `[N]` values estimates the mutual information between sentence and latent. It has the same
    expectation as the original's estimator. Using one z in both terms cancels most of the noise, and keeps every
    value at or under ln N.
    """
    exact, count, values = posterior.map(Tensor.double), len(posterior.mean), []
    for rows in torch.arange(count).split(_ROWS_AT_ONCE):
        z = exact[rows].sample(generator)
        log_densities, own = exact.log_prob_table(z), exact[rows].log_prob(z)
        log_densities[torch.arange(len(rows)), rows] = own  # exact, however narrow the posterior
        values.append(own - log_densities.logsumexp(1) + math.log(count))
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
