"""The prior p(z): its interface, N(0, I), and a mixture fitted to a corpus."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal

from ..checks import NotFiniteError
from .posterior import Posterior
from .registry import Registered, register

_POINTS_PER_DIMENSION = 4  # for each component, so that its covariance has full rank


class Prior(Registered, nn.Module):
    """p(z) over the learned part of the latent. Its weights, if it has any, train and are saved with the model's."""

    _known, _kind = {}, "prior"

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.size = config.learned_size

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        """`[n, size]`, drawn on the CPU so that a seed gives the same latents on any device."""
        raise NotImplementedError

    def log_prob(self, latents: Tensor) -> Tensor:
        """log p(z) in nats, `[n]`."""
        raise NotImplementedError


@register("normal")
class StandardNormal(Prior):
    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        return torch.randn(n, self.size, generator=generator)

    def log_prob(self, latents: Tensor) -> Tensor:
        return -0.5 * (latents.square() + math.log(math.tau)).sum(-1)


class MixturePrior(Prior):
    """Gaussians with full covariances, fitted to codes that do not fill the standard prior (Ghosh et al. 2020)."""

    weights: Tensor  # [components]
    means: Tensor  # [components, latent]
    scale_tril: Tensor  # [components, latent, latent], the Cholesky factors of the covariances

    def __init__(self, config: Any, components: int) -> None:
        super().__init__(config)
        latent_size = self.size
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, latent_size))
        self.register_buffer("scale_tril", torch.eye(latent_size).repeat(components, 1, 1))

    @classmethod
    def fit(cls, config: Any, posterior: Posterior, components: int, seed: int) -> "MixturePrior":
        """Fit to samples of the posteriors, which are what the decoder was trained on.

        There is at most one component for every `latent` sentences.
        """
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        sentences, latent_size = posterior.mean.shape
        components = max(1, min(components, sentences // latent_size))
        draws = max(1, _POINTS_PER_DIMENSION * latent_size * components // sentences)
        generator = torch.Generator().manual_seed(seed)
        points = torch.cat([posterior.sample(generator) for _ in range(draws)]).double()
        if not points.isfinite().all():
            raise NotFiniteError("posterior samples")
        ridge = 1e-6 * (1 + points.var(0).mean().item())
        mixture = GaussianMixture(components, reg_covar=ridge, max_iter=20, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # later rounds move few points, and cost as much
            mixture.fit(points.numpy())
        prior = cls(config, components)
        prior.weights.copy_(torch.from_numpy(mixture.weights_))
        prior.means.copy_(torch.from_numpy(mixture.means_))
        prior.scale_tril.copy_(torch.linalg.cholesky(torch.from_numpy(mixture.covariances_)))
        return prior

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        weights, means, scales = (tensor.cpu().float() for tensor in (self.weights, self.means, self.scale_tril))
        chosen = torch.multinomial(weights, n, replacement=True, generator=generator)
        latents = torch.randn(n, means.shape[1], generator=generator)
        for component, (mean, scale) in enumerate(zip(means, scales, strict=True)):
            rows = chosen == component
            latents[rows] = mean + latents[rows] @ scale.T
        return latents

    def log_prob(self, latents: Tensor) -> Tensor:
        components = MultivariateNormal(self.means.to(latents), scale_tril=self.scale_tril.to(latents))
        return (components.log_prob(latents[:, None]) + self.weights.to(latents).log()).logsumexp(1)
