"""A prior fitted to the codes of a corpus (Ghosh et al. 2020), for sampling when they do not fill N(0, I)."""

import warnings

import torch
from torch import Tensor, nn

from ..checks import NotFiniteError
from .posterior import DiagonalGaussian

_POINTS_PER_DIMENSION = 4  # for each component, so that its covariance has full rank


class MixturePrior(nn.Module):
    """A mixture of Gaussians with full covariances, held as buffers so that it is saved with the model's weights."""

    weights: Tensor  # [components]
    means: Tensor  # [components, latent]
    scale_tril: Tensor  # [components, latent, latent], the Cholesky factors of the covariances

    def __init__(self, components: int, latent_size: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, latent_size))
        self.register_buffer("scale_tril", torch.eye(latent_size).repeat(components, 1, 1))

    @classmethod
    def fit(cls, posterior: DiagonalGaussian, components: int, seed: int) -> "MixturePrior":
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
        prior = cls(components, latent_size)
        prior.weights.copy_(torch.from_numpy(mixture.weights_))
        prior.means.copy_(torch.from_numpy(mixture.means_))
        prior.scale_tril.copy_(torch.linalg.cholesky(torch.from_numpy(mixture.covariances_)))
        return prior

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        """`[n, latent]`, drawn on the CPU so that a seed gives the same latents on any device."""
        weights, means, scales = (tensor.cpu().float() for tensor in (self.weights, self.means, self.scale_tril))
        chosen = torch.multinomial(weights, n, replacement=True, generator=generator)
        latents = torch.randn(n, means.shape[1], generator=generator)
        for component, (mean, scale) in enumerate(zip(means, scales, strict=True)):
            rows = chosen == component
            latents[rows] = mean + latents[rows] @ scale.T
        return latents
