"""The posterior q(z|x)."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class DiagonalGaussian:
    """N(mean, diag(exp(logvar))) for each sentence of a batch. Both tensors are `[batch, latent]`."""

    mean: Tensor
    logvar: Tensor

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """One reparameterised draw per sentence, `[batch, latent]`."""
        device = self.mean.device if generator is None else generator.device
        noise = torch.randn(self.mean.shape, generator=generator, device=device, dtype=self.mean.dtype)
        return self.mean + (0.5 * self.logvar).exp() * noise.to(self.mean.device)

    def kl(self) -> Tensor:
        """KL divergence from N(0, I) in nats, per sentence and dimension: `[batch, latent]`."""
        return 0.5 * (self.mean.square() + self.logvar.expm1() - self.logvar)


def check_finite(latents: Tensor) -> None:
    if not latents.isfinite().all():
        raise FloatingPointError("The model's latents are not finite: its training diverged. Train it again.")
