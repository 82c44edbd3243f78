"""Fluency, as the perplexity that a pretrained language model gives to text."""

import os
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..kernels.linear import fast_linears
from ..models.optimus.backbones import load_model, load_tokenizer
from ..saving.sources import read_model_type
from .estimates import Figures, perplexity_of

DEFAULT_CRITIC = "openai-community/gpt2"
_BATCH = 16


class Critic:
    """A causal language model that had no part in the VAE's training."""

    def __init__(self, source: str | os.PathLike[str], device: torch.device) -> None:
        model_type = read_model_type(source)
        # transformers would also load BERT as a causal model, which then sees the words it is to predict.
        if model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            raise ValueError(f"The critic must be a causal language model such as GPT-2; {source} is {model_type!r}.")
        self.tokenizer = load_tokenizer(source)
        config = AutoConfig.from_pretrained(source)
        self.model = load_model(AutoModelForCausalLM, source, config, torch.float32).to(device).eval()

    def perplexity(self, name: str, sentences: Sequence[str]) -> Figures:
        """Per token of the critic."""
        return perplexity_of(name, *self.losses(sentences))

    @torch.no_grad()
    def losses(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The nats and the tokens of each sentence, read on its own after a start token. No end token is scored."""
        tokenizer = self.tokenizer
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        pieces = tokenizer(list(sentences), add_special_tokens=False, split_special_tokens=True)["input_ids"]
        tokens = torch.tensor([len(ids) for ids in pieces])
        order = tokens.argsort(stable=True)
        rows = [torch.tensor([start, *pieces[row]]) for row in order]
        limit = getattr(self.model.config, "max_position_embeddings", None)
        if limit is not None and len(rows[-1]) > limit:
            raise ValueError(f"A sentence has {len(rows[-1])} tokens, and the critic reads {limit}. Choose another.")
        nats = []
        for first in range(0, len(rows), _BATCH):
            labels = pad_sequence(rows[first : first + _BATCH], batch_first=True, padding_value=-100)
            labels = labels.to(self.model.device)
            with fast_linears(self.model):
                logits = self.model(labels.clamp_min(0), attention_mask=labels >= 0, use_cache=False).logits
            targets = labels.roll(-1, 1).index_fill(1, labels.new_tensor([-1]), -100)
            losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
            nats.append(losses.view_as(labels).sum(1).cpu())
        return torch.cat(nats)[order.argsort()], tokens
