"""The contrastive regularisers: of two posterior samples, and the entropic autoencoder (Ghose & Poupart 2023)."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from .posterior import Posterior
from .registry import register
from .regularizers import Regularizer

logger = logging.getLogger(__name__)

_ENCODING_PARTS = ("encoder.", "posterior_head.", "condition_embedding.")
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


@register("samples")
class ContrastedSamples(Regularizer):
    """The cross-entropy of finding a sentence's second posterior sample in the batch, from its first."""

    log_name = "contrastive"

    def penalty(self, model: Any, posterior: Posterior, encoder_inputs: dict[str, Any]) -> Tensor:
        return info_nce(posterior.sample(), posterior.sample())

    def weight(self, model: Any) -> float:
        return model.config.contrastive_share * model.config.contrastive_weight


@register("ceae")
class ContrastiveAutoencoder(ContrastedSamples):
    """A code's positive comes from a moving average of the weights that train, which belongs to the run."""

    keeps_state = True
    _attended = False  # whether a callback moves the average, or the user has been told that none does

    def perturb(self, model: Any, latents: Tensor) -> Tensor:
        return latents + model.config.latent_noise * torch.randn_like(latents)

    def penalty(self, model: Any, posterior: Posterior, encoder_inputs: dict[str, Any]) -> Tensor:
        if not self._attended:
            self._attended = True
            logger.warning(
                "This CEAE trains without a BetaScheduleCallback, so it gets no noise and its momentum encoder stands "
                "still. Use VAETrainer, or give the callback to your Trainer."
            )
        with torch.no_grad():  # the copies leave the model's running batch statistics alone
            statistics = {name: value.clone() for name, value in model.named_buffers() if "posterior_head." in name}
            replaced = {f"model.{name}": value for name, value in (_averages(model) | statistics).items()}
            positives = functional_call(_Encoding(model), replaced, kwargs=encoder_inputs)
        return entropy_loss(posterior.mean, positives)

    def on_data(self, model: Any, lengths: Sequence[int]) -> None:
        if model.config.ceae_noise is None:
            model.config.ceae_noise = first_noise(lengths, model.config.learned_size)

    def on_step_begin(self, model: Any, step: int, total_steps: int, epochs: int) -> None:
        config, self._attended = model.config, True
        if config.ceae_noise is None:
            raise ValueError(
                "ceae_noise is derived from a dataset's lengths, which are not known here. Set it in the model's "
                "configuration; 0.6 suits a latent of 32."
            )
        noise, config.contrastive_share = ceae_shares(step, total_steps, epochs)
        config.latent_noise = noise * config.ceae_noise

    @torch.no_grad()
    def on_step_end(self, model: Any) -> None:
        for name, average in _averages(model).items():
            average.lerp_(model.get_parameter(name), 1 - model.config.ceae_momentum)


def _averages(model: Any) -> dict[str, Tensor]:
    """Frozen weights are shared, not copied."""
    averages = {
        name: model.run_state[name].to(value) if name in model.run_state else value.detach().clone()
        for name, value in model.named_parameters()
        if value.requires_grad and name.startswith(_ENCODING_PARTS)
    }
    model.run_state.update(averages)
    return averages


class _Encoding(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Any) -> Tensor:
        return self.model.encode(**inputs).learned.mean
