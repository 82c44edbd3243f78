"""Contrastive terms, in nats for each sentence of a batch, and the CEAE's schedule (Ghose & Poupart 2023)."""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

# The paper counts epochs, and gives the first no contrastive term. A shorter run is cut into this many stages.
MIN_STAGES = 10
_NOISY_SHARE = 0.8  # of the stages. The paper turns the noise off, and does not say when.


def entropy_loss(codes: Tensor, positives: Tensor) -> Tensor:
    """−log[exp⟨μᵢ, μᵢ⁺⟩ / Σⱼ exp⟨μᵢ, μⱼ⟩] over j ≠ i. The positive is not in the sum, so this can be negative."""
    own = torch.eye(len(codes), dtype=torch.bool, device=codes.device)
    return _products(codes, codes).masked_fill(own, -math.inf).logsumexp(1) - (codes * positives).sum(1)


def info_nce(first: Tensor, second: Tensor) -> Tensor:
    """The cross-entropy of finding each row of `first` among the rows of `second`, by inner product."""
    return F.cross_entropy(_products(first, second), torch.arange(len(first), device=first.device), reduction="none")


def first_noise(lengths: Iterable[int], latent_size: int) -> float:
    """c₀ = ((5S)^(2/P) − 1)^(−½), where S is the sum of n(n − 1)/2 over the corpus's sentences of n tokens."""
    pairs = max(1, sum(n * (n - 1) // 2 for n in lengths))
    return math.expm1(2 / latent_size * math.log(5 * pairs)) ** -0.5


def ceae_shares(step: int, total_steps: int, epochs: int) -> tuple[float, float]:
    """The shares of the first noise and of the contrastive weight in stage t: 1/t, or 0 near the end, and 1 − 1/t."""
    stages = max(MIN_STAGES, epochs) if epochs <= total_steps else MIN_STAGES  # a stream's epochs are endless
    stage = 1 + step * stages // total_steps
    return (1 / stage if stage <= _NOISY_SHARE * stages else 0.0), 1 - 1 / stage


def _products(rows: Tensor, columns: Tensor) -> Tensor:
    with torch.autocast(rows.device.type, enabled=False):
        return rows @ columns.T
