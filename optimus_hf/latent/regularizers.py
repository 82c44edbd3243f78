"""What shapes a latent space beside the ELBO: the interface, and the built-in remedies for collapse."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .posterior import Posterior
from .registry import Registered, register


class Regularizer(Registered, nn.Module):
    """Override any of its methods. Its weights, if it has any, train and are saved with the model's.

    `charge`, `perturb` and `penalty` apply in training mode alone. `BetaScheduleCallback` calls the `on_` methods.

    Attributes:
        log_name: what the logs and `output.penalties` call its penalty.
        keeps_state: whether it keeps tensors in `model.run_state`, which `VAETrainer`'s checkpoints then hold.
    """

    _known, _kind = {}, "regularizer"
    log_name: ClassVar[str] = "penalty"
    keeps_state: ClassVar[bool] = False

    def __init__(self, config: Any) -> None:
        super().__init__()

    def prepare_head(self, head: Any, size: int, config: Any) -> None:
        """Set the `norm`, `scale` or `shift` that the posterior's location, of this size, passes through."""

    def charge(self, model: Any, kl: Tensor) -> Tensor:
        """How much of the KL, `[batch, parts]`, the loss pays for."""
        return kl

    def perturb(self, model: Any, latents: Tensor) -> Tensor:
        """What the decoder reads in place of `latents`, `[batch, learned]`."""
        return latents

    def soften(self, draws: Tensor, generator: torch.Generator) -> Tensor:
        """What `sample` decodes in place of the prior's `draws`, `[n, learned]` on the CPU."""
        return draws

    def penalty(self, model: Any, posterior: Posterior, encoder_inputs: dict[str, Any]) -> Tensor | None:
        """A term for each sentence, `[batch]`, or one for all. The loss gains its mean times `weight`."""
        return None

    def weight(self, model: Any) -> float:
        """What the loss multiplies `penalty` by."""
        return 1.0

    def on_data(self, model: Any, lengths: Sequence[int]) -> None:
        """`VAETrainer` gives the tokens in each training sentence, if it knows them all."""

    def on_step_begin(self, model: Any, step: int, total_steps: int, epochs: int) -> None:
        """Before each optimiser step, of which `step` have been taken."""

    def on_step_end(self, model: Any) -> None:
        """After the weights have changed."""


@register("free_bits")
class FreeBits(Regularizer):
    """A part whose KL is at most `config.kl_threshold` costs nothing.

    This is the mask of the original Optimus code. The paper's hinge, max(threshold, KL), has the same gradient.
    """

    def charge(self, model: Any, kl: Tensor) -> Tensor:
        return kl * (kl > model.config.kl_threshold) if model.config.kl_threshold > 0 else kl


@register("blur")
class Blur(Regularizer):
    """The decoder reads some latents as `blurred` leaves them, and learns that a short one tells it little.

    It then writes fluently from a mean of latents, or from a prior that fits them loosely. It suits a latent of unit
    variance. The encoder gets no gradient from those rows, which would have it spend its numbers on redundancy.
    """

    share, least, most = 0.2, 0.3, 0.9  # of the training rows, and the range of their clarity
    sampled = 0.66  # the clarity of a sample

    def perturb(self, model: Any, latents: Tensor) -> Tensor:
        chosen, level = torch.rand(2, len(latents), 1, device=latents.device)
        clarity = self.least + (self.most - self.least) * level
        return torch.where(chosen < self.share, blurred(latents.detach(), clarity, torch.randn_like(latents)), latents)

    def soften(self, draws: Tensor, generator: torch.Generator) -> Tensor:
        return blurred(draws, self.sampled, torch.randn(draws.shape, generator=generator))


def blurred(latents: Tensor, clarity: Tensor | float, noise: Tensor) -> Tensor:
    """The best guess at latents of unit variance, from a noisy copy whose correlation with them is `clarity`."""
    return clarity * (clarity * latents + (1 - clarity**2) ** 0.5 * noise)


@register("layer")
class LayerNormedMean(Regularizer):
    """No learned scale: the KL term would shrink it to zero, which is the collapse that a norm is there to prevent."""

    def prepare_head(self, head: Any, size: int, config: Any) -> None:
        if size < 3:
            raise ValueError(
                f"Layer norm leaves nothing to vary in {size} dimension(s). Use a larger latent_size, or set mean_norm "
                "to 'none' or 'batch'."
            )
        head.norm = nn.LayerNorm(size, elementwise_affine=False)


@register("batch")
class BatchNormedMean(Regularizer):
    """BN-VAE (Zhu et al. 2020). The mean has deviation γ over a batch, whose KL is then at least latent · γ² / 2."""

    def prepare_head(self, head: Any, size: int, config: Any) -> None:
        target = config.bn_target_kl
        head.norm = nn.BatchNorm1d(size, affine=False)
        head.scale = (config.bn_gamma or 1.0) if target is None else math.sqrt(2 * target / config.learned_size)
        head.shift = nn.Parameter(torch.zeros(size)) if config.bn_learned_shift else None
