"""Reconstruction loss and importance-weighted likelihood."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..latent.posterior import DiagonalGaussian
from ..space import LatentSpace

_ROWS_AT_ONCE = 2048  # sentences times samples, so that memory does not grow with either


def estimate_likelihoods(
    space: LatentSpace,
    sentences: Sequence[str],
    posterior: DiagonalGaussian,
    samples: int,
    generator: torch.Generator,
    on_progress: Callable[[int], object] = lambda rows: None,
) -> tuple[Tensor, Tensor]:
    """Two `[sentences]` estimates in nats, from the same `samples` draws z_k ~ q(z|x):

    reconstruction = mean_k −log p(x|z_k), and nll = −log mean_k p(x|z_k) p(z_k) / q(z_k|x) (Burda et al. 2016).
    """
    mean, logvar = posterior.mean.double(), posterior.logvar.double()
    total = torch.zeros(len(sentences), dtype=torch.float64)
    log_weight_sum = torch.full_like(total, -math.inf)
    block = max(1, _ROWS_AT_ONCE // len(sentences))
    for done in range(0, samples, block):
        noise = torch.randn(min(block, samples - done), *mean.shape, generator=generator, dtype=torch.float64)
        latents = mean + (0.5 * logvar).exp() * noise
        scores = score_draws(space, sentences, latents)
        log_prior_over_posterior = 0.5 * (noise.square() + logvar - latents.square()).sum(-1)
        total += scores.sum(0)
        log_weight_sum = log_weight_sum.logaddexp((scores + log_prior_over_posterior).logsumexp(0))
        on_progress(scores.numel())
    return -total / samples, math.log(samples) - log_weight_sum


def score_draws(space: LatentSpace, sentences: Sequence[str], latents: Tensor) -> Tensor:
    """log p(x|z) for learned parts `[draws, sentences, learned]`, with a blank wording. It is NaN on overflow."""
    latents = space._without_wording(latents.float())
    usable = latents.isfinite().all(-1)
    scores = space._score(list(sentences) * len(latents), latents.where(usable[..., None], 0).flatten(0, 1))
    return scores.view(usable.shape).double().where(usable, math.nan)
