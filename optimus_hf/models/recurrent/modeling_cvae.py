"""The character CVAE."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...checks import check_choice
from ...latent.posterior import DiagonalGaussian, Posterior
from ...latent.vectors import as_latents
from ..vocabularies import check_ids
from .configuration_recurrent import Seq2SeqCVAEConfig
from .layers import RecurrentDecoder, RecurrentEncoder, State
from .modeling_recurrent import RecurrentVAE, lengths_of
from .processing_cvae import Seq2SeqCVAEProcessor


class Seq2SeqCVAE(RecurrentVAE):
    """A conditional VAE over the letters of a word. z holds the word, and a condition, such as a tense, its form.

    Build one with `from_processor`, or open a saved one with `from_pretrained`. Its inputs come from
    `Seq2SeqCVAEProcessor`.
    """

    config_class, processor_class = Seq2SeqCVAEConfig, Seq2SeqCVAEProcessor
    base_model_prefix = "seq2seq_cvae"
    _embedding_std = 1.0

    def __init__(self, config: Seq2SeqCVAEConfig) -> None:
        super().__init__(config)
        half, parts = config.latent_size // 2, ("hidden", "cell")
        self.condition_embedding = nn.Embedding(len(config.conditions), config.condition_size)
        self.encoder = RecurrentEncoder(config)
        self.posterior_head = nn.ModuleDict({part: self.new_posterior_head(config.hidden_size, half) for part in parts})
        if not issubclass(Posterior.named(config.posterior), DiagonalGaussian):
            raise ValueError(f"A CVAE joins two halves of z, so it needs a Gaussian, not {config.posterior!r}.")
        room = config.hidden_size - config.condition_size
        self.to_state = nn.ModuleDict({part: nn.Linear(half, room) for part in parts})
        self.decoder = RecurrentDecoder(config, (config.latent_size + config.condition_size) * config.latent_every_step)
        self.post_init()

    def encode(
        self,
        encoder_input_ids: Tensor,
        encoder_attention_mask: Tensor | None = None,
        encoder_condition_ids: Tensor | None = None,
        condition_ids: Tensor | None = None,
        **_: Any,
    ) -> Posterior:
        """The posterior of each word, read as the form `encoder_condition_ids` or, without them, `condition_ids`."""
        given = condition_ids if encoder_condition_ids is None else encoder_condition_ids
        condition = self.condition_embedding(self._condition_ids(given, len(encoder_input_ids)))
        start = F.pad(condition, (self.config.hidden_size - self.config.condition_size, 0))[None]
        check_ids(self.config, "encoder", encoder_input_ids)
        lengths = lengths_of(encoder_input_ids, encoder_attention_mask)
        state = self.encoder.last_state(encoder_input_ids, lengths, (start, start))
        first, second = (head(part[0]) for head, part in zip(self.posterior_head.values(), state, strict=True))
        return first.map(lambda *halves: torch.cat(halves, 1), second)

    def generate(self, *args: Any, latents: Any = None, condition_ids: Any = None, **kwargs: Any) -> Any:
        """transformers' `generate`, writing each row of `latents` in the form that `condition_ids` gives.

        Those are positions in `config.conditions`, or its names: one for each latent, or one for all.
        """
        if latents is not None:
            latents = as_latents(latents, self.config.latent_size)
        if (rows := kwargs.get("encoder_input_ids") if latents is None else latents) is not None:
            condition_ids = self._condition_ids(condition_ids, len(rows))
        return super().generate(*args, latents=latents, condition_ids=condition_ids, **kwargs)

    def _start(self, latents: Tensor, condition_ids: Tensor | None) -> tuple[Tensor | None, State | None]:
        condition = self.condition_embedding(self._condition_ids(condition_ids, len(latents)))
        hidden, cell = (
            torch.cat([to_state(half), condition], 1)[None]
            for to_state, half in zip(self.to_state.values(), latents.chunk(2, 1), strict=True)
        )
        return torch.cat([latents, condition], 1) if self.config.latent_every_step else None, (hidden, cell)

    def _condition_ids(self, given: Any, rows: int) -> Tensor:
        names = self.config.conditions
        rule = f"condition_ids must be whole numbers from 0 to {len(names) - 1}, which stand for {', '.join(names)}"
        if not isinstance(given, Tensor):
            given = [given] if isinstance(given, str) else given
            if isinstance(given, list | tuple) and given and all(isinstance(name, str) for name in given):
                for name in given:
                    check_choice("The condition", name, names)
                given = [names.index(name) for name in given]
            try:
                given = torch.as_tensor(given)
            except (TypeError, ValueError, RuntimeError):
                raise ValueError(f"{rule}; got {given!r}.") from None
        if given.ndim > 1 or given.numel() not in (1, rows):
            raise ValueError(f"Got condition_ids of shape {list(given.shape)} for {rows} rows. Pass one each, or one.")
        if given.is_floating_point() or ((given < 0) | (given >= len(names))).any():
            raise ValueError(f"{rule}; got {given.unique().tolist()}.")
        return given.to(self.device, torch.long).expand(rows)
