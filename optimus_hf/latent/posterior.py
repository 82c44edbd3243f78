"""The posterior q(z|x): its interface, and the built-in ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Generator, Tensor
from typing_extensions import Self

from .registry import Registered, register
from .wording import with_blank


class Posterior(Registered):
    """q(z|x) for each sentence of a batch. A subclass is a dataclass, whose tensors all have the batch first.

    It has a `mean`, `[batch, latent]`: the point that stands for the sentence, and that `encode` returns.

    Attributes:
        prior: the name of the `Prior` that `kl` is measured from.
        has_density: false for an autoencoder's point, which has no KL and gives no bound on the likelihood.
    """

    _known, _kind = {}, "posterior"
    prior: ClassVar[str] = "normal"
    has_density: ClassVar[bool] = True
    mean: Tensor

    @classmethod
    def spread_size(cls, latent_size: int) -> int:
        """How many numbers the encoder computes for each sentence, beside the `latent_size` of its location."""
        return 0

    @classmethod
    def from_encoder(cls, location: Tensor, spread: Tensor, config: Any) -> Self:
        """From the encoder's numbers, in float32. Settings of your own are in `config.latent_options`."""
        raise NotImplementedError

    def sample(self, generator: Generator | None = None) -> Tensor:
        """One draw for each sentence, `[batch, latent]`, through which gradients reach the encoder."""
        raise NotImplementedError

    def log_prob(self, latents: Tensor) -> Tensor:
        """log q(z|x) in nats, `[batch]`, at one latent for each sentence."""
        raise NotImplementedError

    def kl(self) -> Tensor:
        """The KL from `prior` in nats, `[batch, parts]`. Free bits apply to each part, such as a dimension."""
        raise NotImplementedError

    def log_prob_table(self, latents: Tensor) -> Tensor:
        """`[latents, batch]`: every latent under every sentence's posterior. Override it only to be quicker."""
        return torch.stack([self.log_prob(z.expand_as(self.mean)) for z in latents])

    def noise(self, *shape: int, generator: Generator | None = None) -> Tensor:
        """N(0, I) of this shape, of the mean's type and on its device, whichever device `generator` has."""
        device = self.mean.device if generator is None else generator.device
        return torch.randn(shape, generator=generator, device=device, dtype=self.mean.dtype).to(self.mean.device)

    @property
    def learned(self) -> "Posterior":
        """The posterior without its wording, if it has one."""
        return self

    def __getitem__(self, rows: Any) -> Self:
        return self.map(lambda values: values[rows])

    def map(self, change: Callable[..., Tensor], *others: Self) -> Self:
        """With each tensor replaced by `change` of it, and of the same tensor of `others`."""
        changed = {
            name: value.map(change, *theirs) if isinstance(value, Posterior) else change(value, *theirs)
            for name, value in vars(self).items()
            if isinstance(value, Tensor | Posterior)
            for theirs in [[getattr(other, name) for other in others]]
        }
        return replace(self, **changed)  # type: ignore[type-var]


def joined(posteriors: Sequence[Posterior]) -> Posterior:
    return posteriors[0].map(lambda *values: torch.cat(values), *posteriors[1:])


@register("gaussian")
@dataclass(frozen=True, eq=False)
class DiagonalGaussian(Posterior):
    """N(mean, diag(exp(logvar))). Both tensors, and `kl()`, are `[batch, latent]`."""

    mean: Tensor
    logvar: Tensor

    @classmethod
    def spread_size(cls, latent_size: int) -> int:
        return latent_size

    @classmethod
    def from_encoder(cls, location: Tensor, spread: Tensor, config: Any) -> Self:
        return cls(location, spread + config.logvar_offset)

    def sample(self, generator: Generator | None = None) -> Tensor:
        return self.mean + (0.5 * self.logvar).exp() * self.noise(*self.mean.shape, generator=generator)

    def log_prob(self, latents: Tensor) -> Tensor:
        scaled = (latents - self.mean) * (-0.5 * self.logvar).exp()
        return -0.5 * (scaled.square() + self.logvar + math.log(math.tau)).sum(-1)

    def kl(self) -> Tensor:
        return 0.5 * (self.mean.square() + self.logvar.expm1() - self.logvar)

    def log_prob_table(self, latents: Tensor) -> Tensor:
        centre, precision = self.mean.mean(0), (-self.logvar).exp()  # the expanded square loses less near the origin
        z, mean = latents - centre, self.mean - centre
        distances = z.square() @ precision.T - 2 * z @ (mean * precision).T + (mean.square() * precision).sum(1)
        return -0.5 * (distances.clamp_min(0) + (self.logvar + math.log(math.tau)).sum(1))


@register("point")
@dataclass(frozen=True, eq=False)
class PointMass(DiagonalGaussian):
    """An autoencoder's code: a Gaussian whose log-variance is −inf."""

    has_density = False

    @classmethod
    def spread_size(cls, latent_size: int) -> int:
        return 0

    @classmethod
    def from_encoder(cls, location: Tensor, spread: Any = None, config: Any = None) -> Self:
        return cls(location, torch.full_like(location, -torch.inf))


@dataclass(frozen=True, eq=False)
class WithWording(Posterior):
    """The posterior of a learned `part`, beside a wording that has no noise and no KL. `mean` holds both."""

    mean: Tensor
    part: Any

    @property
    def learned(self) -> Posterior:
        return self.part

    @property
    def logvar(self) -> Tensor:
        return F.pad(self.part.logvar, (0, self.mean.shape[-1] - self._size), value=-torch.inf)

    @property
    def _size(self) -> int:
        return self.part.mean.shape[-1]

    def sample(self, generator: Generator | None = None) -> Tensor:
        return torch.cat([self.part.sample(generator), self.mean[..., self._size :]], -1)

    def log_prob(self, latents: Tensor) -> Tensor:
        return self.part.log_prob(latents[..., : self._size])

    def kl(self) -> Tensor:
        kl = self.part.kl()
        return with_blank(kl, self.mean.shape[-1]) if kl.shape[-1] == self._size else kl
