"""Fluency, as the perplexity that a pretrained language model gives to text."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from ..models.optimus.backbones import load_config, load_model, load_tokenizer, max_positions
from ..space.judge import token_nats
from .estimates import Figures, perplexity_of

DEFAULT_CRITIC = "openai-community/gpt2"


class Critic:
    """A causal language model that had no part in the VAE's training."""

    def __init__(self, source: str | os.PathLike[str], device: torch.device) -> None:
        config = load_config("critic", source)
        self.tokenizer = load_tokenizer(source)
        self.model = load_model("critic", source, config, torch.float32).to(device).eval()

    def perplexity(self, name: str, sentences: Sequence[str]) -> Figures:
        """Per token of the critic."""
        return perplexity_of(name, *self.losses(sentences))

    @torch.no_grad()
    def losses(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The nats and the tokens of each sentence, read on its own after a start token. No end token is scored."""
        tokenizer = self.tokenizer
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        pieces = tokenizer(list(sentences), add_special_tokens=False, split_special_tokens=True)["input_ids"]
        rows, nats = [torch.tensor([start, *ids]) for ids in pieces], torch.empty(len(pieces))
        if (longest := max(map(len, rows))) > (limit := max_positions(self.model.config)):
            raise ValueError(f"A sentence has {longest} tokens, and the critic reads {limit}. Choose another.")
        for numbers, _, surprisals in token_nats(self.model, rows):
            nats[numbers] = surprisals.sum(1).cpu()
        return nats, torch.tensor([len(ids) for ids in pieces])
