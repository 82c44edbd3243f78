"""Telling a path's sensible candidates from its jumbles, with the decoder as it was pretrained."""

import os
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM
from transformers.utils import cached_file

from ..kernels.linear import fast_linears
from ..kernels.token_loss import token_losses
from ..models.base import TextVAE
from ..models.optimus.backbones import load_config, load_model
from ..models.tokenizing import tokenize
from .batching import batches

_MAX_WEIGHTS = 400_000_000  # a second copy of a larger decoder might not fit in memory
_BATCH = 16
_CONTEXTS = 8, 16  # rows of arbitrary tokens, after which the mean prediction says how common each token is
_SURPRISAL, _MISFIT = 0.4, 0.3  # the weights of a sentence's two faults


class Judge:
    """A pretrained causal language model. Training teaches a VAE's own decoder to trust its latent, jumble or not."""

    def __init__(self, decoder: Any) -> None:
        config = decoder.config
        self.decoder, self.start = decoder, config.eos_token_id if config.bos_token_id is None else config.bos_token_id
        arbitrary = (
            torch.linspace(0, config.vocab_size - 1, _CONTEXTS[0] * _CONTEXTS[1]).long().view(-1, _CONTEXTS[0]).T
        )
        ids = torch.cat([torch.full((len(arbitrary), 1), self.start), arbitrary], 1).to(decoder.device)
        with torch.no_grad(), fast_linears(decoder):
            logits = decoder(ids, attention_mask=torch.ones_like(ids), use_cache=False).logits[:, 1:]
        self.rarity = -logits.float().softmax(-1).mean((0, 1)).log()  # each token's surprisal out of context

    @classmethod
    def of(cls, model: TextVAE) -> "Judge | None":
        """From the backbone that the decoder started as, if it is small and on this machine. Nothing is downloaded."""
        if not getattr(model.config, "backbones", None) or model.decoder.num_parameters() > _MAX_WEIGHTS:
            return None
        source = model.config.backbone_source("decoder")
        try:
            settings = cached_file(source["name"], "config.json", revision=source["revision"], local_files_only=True)
            if settings is None:
                return None
            folder = os.path.dirname(settings)
            decoder = load_model(AutoModelForCausalLM, folder, load_config("decoder", folder), model.dtype)
        except (OSError, ValueError):
            return None
        return cls(decoder.to(model.device).eval())

    def suits(self, model: TextVAE) -> bool:
        return (self.decoder.device, self.decoder.dtype) == (model.device, model.dtype)

    @torch.no_grad()
    def faults(self, tokenizer: Any, texts: list[str]) -> Tensor:
        """`[n]`, lower for better text: a weighted sum of its nats per token and of its misfit.

        The misfit adds up the nats by which tokens are less likely in their place than out of context. A rare word
        has a high surprisal wherever it stands, but only a broken sentence has a high misfit.
        """
        decoder, config = self.decoder, self.decoder.config
        pieces = tokenize(tokenizer, texts, add_special_tokens=False)["input_ids"]
        # The tokenizer may have gained tokens that the backbone never had.
        known = [[token if token < config.vocab_size else self.start for token in ids] for ids in pieces]
        rows = [torch.tensor([self.start, *ids][: config.max_position_embeddings]) for ids in known]
        faults = torch.empty(len(rows))
        for numbers in batches([len(row) for row in rows], _BATCH):
            padded = pad_sequence([rows[number] for number in numbers], True, -1).to(decoder.device)
            ids, is_text = padded.clamp_min(0), padded[:, 1:] >= 0
            with fast_linears(decoder):
                hidden = decoder.base_model(ids[:, :-1], attention_mask=is_text, use_cache=False).last_hidden_state
                head = decoder.get_output_embeddings()
                losses = token_losses(head, hidden[is_text], ids[:, 1:][is_text], config.vocab_size)
            nats = losses.new_zeros(is_text.shape).masked_scatter(is_text, losses)
            misfit = (nats - self.rarity[ids[:, 1:]]).relu().sum(1)
            faults[numbers] = (_SURPRISAL * nats.sum(1) / is_text.sum(1) + _MISFIT * misfit).cpu()
        return faults
