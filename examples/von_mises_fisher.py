"""A posterior of your own: von Mises–Fisher, on a sphere (Davidson et al. 2018; Xu and Durrett 2018).

python examples/von_mises_fisher.py sentences.txt vmf-vae
"""

import math
import sys
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from optimus_hf import LatentSpace, Posterior, Prior, evaluate_vae, load_sentences, register, train

ANGLES = (torch.arange(2048) + 0.5) * math.pi / 2048  # from the mean: sums over these stand in for Bessel functions


@register("sphere")
class UniformSphere(Prior):
    def sample(self, n: int, generator: Generator | None = None) -> Tensor:
        return F.normalize(torch.randn(n, self.size, generator=generator), dim=1)

    def log_prob(self, latents: Tensor) -> Tensor:
        return latents.new_zeros(len(latents))  # both densities are relative to the uniform one


@register("vmf")
@dataclass
class VonMisesFisher(Posterior):
    prior = "sphere"
    mean: Tensor  # [batch, latent], of unit length
    kappa: Tensor  # [batch, 1]

    @classmethod
    def spread_size(cls, latent_size: int) -> int:
        return 1

    @classmethod
    def from_encoder(cls, location: Tensor, spread: Tensor, config: Any) -> "VonMisesFisher":
        return cls(F.normalize(location, dim=1), 10 * location.shape[1] * F.softplus(spread))

    def log_weights(self) -> tuple[Tensor, Tensor]:
        """The angles, and the unnormalised log chance of each: `[batch, angles]`."""
        angles = ANGLES.to(self.mean)
        return angles, self.kappa * angles.cos() + ((self.mean.shape[1] - 2) * angles.sin().log()).log_softmax(0)

    def log_prob(self, latents: Tensor) -> Tensor:
        return (self.kappa * self.mean * latents).sum(1) - self.log_weights()[1].logsumexp(1)

    def kl(self) -> Tensor:
        angles, weights = self.log_weights()
        return self.kappa * (weights.softmax(1) * angles.cos()).sum(1, True) - weights.logsumexp(1, True)

    def sample(self, generator: Generator | None = None) -> Tensor:
        angles, weights = self.log_weights()
        chances, noise = weights.softmax(1), self.noise(*self.mean.shape, generator=generator)
        share = torch.special.ndtr(self.noise(len(noise), 1, generator=generator))
        # The inverse of the angle's distribution function, through which gradients reach kappa.
        angle = ((share - chances.cumsum(1)) / chances.clamp_min(1e-9) + 1).clamp(0, 1).sum(1, True) * 2 * angles[0]
        sideways = F.normalize(noise - (noise * self.mean).sum(1, True) * self.mean, dim=1)
        return angle.cos() * self.mean + angle.sin() * sideways


if __name__ == "__main__":
    file, folder, steps = *sys.argv[1:3], int(sys.argv[3]) if sys.argv[3:] else 600
    train(file, output_dir=folder, architecture="lstm", posterior="vmf", max_steps=steps, prior_components=0)
    space = LatentSpace.from_pretrained(folder)  # any program that imports this file can open it
    report = evaluate_vae(space.model, space.processor, load_sentences(file)["text"][:200])
    print({name: report[name] for name in ("kl", "nll", "bleu")}, *space.sample(3, seed=0), sep="\n")
