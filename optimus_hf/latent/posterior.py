"""The posterior q(z|x)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .wording import with_blank


@dataclass(frozen=True, eq=False)
class DiagonalGaussian:
    """N(mean, diag(exp(logvar))) for each sentence of a batch. Both tensors are `[batch, latent]`.

    With a `learned_size`, the dimensions after that many are a wording, which has no noise and no KL.
    """

    mean: Tensor
    logvar: Tensor
    learned_size: int | None = None

    @property
    def learned(self) -> "DiagonalGaussian":
        """The posterior without its wording."""
        return DiagonalGaussian(self.mean[..., : self.learned_size], self.logvar[..., : self.learned_size])

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """One reparameterised draw per sentence, `[batch, latent]`."""
        device = self.mean.device if generator is None else generator.device
        noise = torch.randn(self.mean.shape, generator=generator, device=device, dtype=self.mean.dtype)
        return self.mean + (0.5 * self.logvar).exp() * noise.to(self.mean.device)

    def kl(self) -> Tensor:
        """KL divergence from N(0, I) in nats, per sentence and dimension: `[batch, latent]`."""
        learned = self.learned
        kl = 0.5 * (learned.mean.square() + learned.logvar.expm1() - learned.logvar)
        return with_blank(kl, self.mean.shape[-1])
