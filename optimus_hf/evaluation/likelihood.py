"""Reconstruction loss and importance-weighted likelihood."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..latent.posterior import Posterior
from ..models.inputs import Inputs
from ..space.runner import Runner

_ROWS_AT_ONCE = 2048  # sentences times samples, so that memory does not grow with either


def estimate_likelihoods(
    run: Runner,
    inputs: Inputs,
    posterior: Posterior,
    samples: int,
    generator: torch.Generator,
    on_progress: Callable[[int], object] = lambda rows: None,
) -> tuple[Tensor, Tensor]:
    """Two `[sentences]` estimates in nats, from the same `samples` draws z_k ~ q(z|x):

    reconstruction = mean_k −log p(x|z_k), and nll = −log mean_k p(x|z_k) p(z_k) / q(z_k|x) (Burda et al. 2016).
    """
    count, exact = len(inputs), posterior.map(Tensor.double)
    total = torch.zeros(count, dtype=torch.float64)
    log_weight_sum = torch.full_like(total, -math.inf)
    block = max(1, _ROWS_AT_ONCE // count)
    for done in range(0, samples, block):
        repeated = exact[torch.arange(count).repeat(min(block, samples - done))]
        latents = repeated.sample(generator)
        scores = score_draws(run, inputs, latents.unflatten(0, (-1, count)))
        log_prior_over_posterior = (run.model.log_prior(latents) - repeated.log_prob(latents)).view_as(scores)
        total += scores.sum(0)
        log_weight_sum = log_weight_sum.logaddexp((scores + log_prior_over_posterior).logsumexp(0))
        on_progress(scores.numel())
    return -total / samples, math.log(samples) - log_weight_sum


def score_draws(run: Runner, inputs: Inputs, latents: Tensor) -> Tensor:
    """log p(x|z) for learned parts `[draws, sentences, learned]`, with a blank wording. It is NaN on overflow."""
    latents = run.blank(latents.float())
    usable = latents.isfinite().all(-1)
    scores = run.score(inputs.repeated(len(latents)), latents.where(usable[..., None], 0).flatten(0, 1))
    return scores.view(usable.shape).double().where(usable, math.nan)
