"""The LSTM sentence VAE."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ...latent.posterior import DiagonalGaussian, Posterior
from ..vocabularies import check_ids
from . import imputation
from .configuration_recurrent import LstmVAEConfig
from .layers import RecurrentDecoder, RecurrentEncoder, State
from .modeling_recurrent import RecurrentVAE, lengths_of
from .processing_lstm import LstmProcessor


class LstmVAE(RecurrentVAE):
    """The sentence VAE of Bowman et al. (CoNLL 2016): one LSTM reads, and another writes from z.

    Build one with `from_processor`, or open a saved one with `from_pretrained`. Its inputs come from `LstmProcessor`.
    """

    config_class, processor_class = LstmVAEConfig, LstmProcessor
    base_model_prefix = "lstm_vae"
    _tied_weights_keys = {"decoder.head.weight": "decoder.embedding.weight"}

    def __init__(self, config: LstmVAEConfig) -> None:
        super().__init__(config)
        if config.use_latent:  # a module that is never used would crash distributed training
            self.encoder = RecurrentEncoder(config)
            self.posterior_head = self.new_posterior_head(config.hidden_size)
            self.to_cell = nn.Linear(config.latent_size, config.hidden_size, bias=False)
        self.decoder = RecurrentDecoder(config, config.latent_size * (config.use_latent and config.latent_every_step))
        self.post_init()

    def encode(self, encoder_input_ids: Tensor, encoder_attention_mask: Tensor | None = None, **_: Any) -> Posterior:
        """The posterior of each sentence. Call it as `model.encode(**batch)`. A language model returns the prior."""
        if not self.config.use_latent:
            zeros = torch.zeros(2, len(encoder_input_ids), self.config.latent_size, device=self.device)
            return DiagonalGaussian(*zeros)
        check_ids(self.config, "encoder", encoder_input_ids)
        lengths = lengths_of(encoder_input_ids, encoder_attention_mask)
        return self.posterior_head(self.encoder.last_hidden(encoder_input_ids, lengths))

    def impute(self, processor: Any, texts: list[str], batches: Iterable[list[int]], *search: int) -> list[str]:
        """What `LatentSpace.impute` calls, with its rounds and its beams."""
        if whole := [text for text in texts if not imputation.BLANK.search(text)]:
            raise ValueError(f"{whole[0][:60]!r} has no blank. Write _ in the place of each missing word.")
        words = imputation.guessable_words(processor.tokenizer, self.config.unk_token_id)
        filled: dict[int, str] = {}
        for rows in batches:
            written = imputation.impute(self, processor, [texts[row] for row in rows], words, *search)
            filled.update(zip(rows, written, strict=True))
        return [filled[row] for row in range(len(texts))]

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
