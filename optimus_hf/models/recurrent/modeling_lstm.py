"""The LSTM sentence VAE."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import can_return_tuple

from ...kernels.sampled_softmax import SampledSoftmax
from ...latent.posterior import DiagonalGaussian
from ..configuration import check_settings
from ..posterior_head import PosteriorHead
from ..vocabularies import check_ids
from .configuration_recurrent import LstmVAEConfig
from .layers import RecurrentDecoder, RecurrentEncoder
from .modeling_recurrent import RecurrentVAE, lengths_of
from .processing_lstm import LstmProcessor
from .state import State


class LstmVAE(RecurrentVAE):
    """The sentence VAE of Bowman et al. (CoNLL 2016): one LSTM reads, and another writes from z.

    Build one with `from_processor`, or open a saved one with `from_pretrained`. Its inputs come from `LstmProcessor`.
    """

    config_class = LstmVAEConfig
    base_model_prefix = "lstm_vae"
    _tied_weights_keys = {"decoder.head.weight": "decoder.embedding.weight"}

    def __init__(self, config: LstmVAEConfig) -> None:
        super().__init__(config)
        if config.use_latent:  # a module that is never used would crash distributed training
            self.encoder = RecurrentEncoder(config)
            self.posterior_head = PosteriorHead(config.hidden_size, config.latent_size, config)
            self.to_cell = nn.Linear(config.latent_size, config.hidden_size, bias=False)
        self.decoder = RecurrentDecoder(config, config.latent_size * (config.use_latent and config.latent_every_step))
        self.post_init()

    @classmethod
    def from_processor(cls, processor: LstmProcessor, **settings: Any) -> "LstmVAE":
        """An untrained model for the processor's vocabulary, in evaluation mode. `settings` are `LstmVAEConfig`'s."""
        if not isinstance(processor, LstmProcessor):
            raise ValueError(f"processor must be an LstmProcessor; got {type(processor).__name__}.")
        tokens = processor._token_settings()
        check_settings(LstmVAEConfig, settings, derived=tokens)
        return cls(LstmVAEConfig(**tokens, **settings)).eval()

    def encode(
        self, encoder_input_ids: Tensor, encoder_attention_mask: Tensor | None = None, **_: Any
    ) -> DiagonalGaussian:
        """The posterior of each sentence. Call it as `model.encode(**batch)`. A language model returns the prior."""
        if not self.config.use_latent:
            zeros = torch.zeros(2, len(encoder_input_ids), self.config.latent_size, device=self.device)
            return DiagonalGaussian(*zeros)
        check_ids(self.config, "encoder", encoder_input_ids)
        lengths = lengths_of(encoder_input_ids, encoder_attention_mask)
        return self.posterior_head(self.encoder.last_hidden(encoder_input_ids, lengths))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        latents: Tensor | None = None,
        labels: Tensor | None = None,
        logits_to_keep: int = 0,
        *,
        _softmax: SampledSoftmax | None = None,
        **kwargs: Any,
    ) -> Any:
        """Score sentences under `latents`, or under one posterior sample each.

        With `labels` (−100 at padding) it returns `loss`, `nll` and `kl`. Without them it returns `logits`.
        """
        read = {"encoder_input_ids": encoder_input_ids, "encoder_attention_mask": encoder_attention_mask}
        return self._run(input_ids, attention_mask, read, latents, None, labels, logits_to_keep, _softmax, kwargs)

    def _start(self, latents: Tensor, condition_ids: Tensor | None) -> tuple[Tensor | None, State | None]:
        if not self.config.use_latent:
            return None, None
        cell = self.to_cell(latents)[None]
        return latents if self.config.latent_every_step else None, (cell.tanh(), cell)

    def _masked(self, ids: Tensor, first: bool) -> Tensor:
        rate = self.config.word_dropout
        if rate == 0 or (rate < 1 and not self.training):
            return ids
        dropped = torch.ones_like(ids, dtype=torch.bool) if rate == 1 else torch.rand_like(ids.float()) < rate
        if first:
            dropped[:, 0] = False
        return ids.masked_fill(dropped, self.config.unk_token_id)
