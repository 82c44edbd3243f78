"""Telling sensible sentences from jumbles, with the decoder as it was pretrained."""

from collections.abc import Iterator
from itertools import takewhile
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..cpu.linear import fast_linears
from ..cpu.token_loss import token_losses
from ..models.base import TextVAE
from ..models.modes import inference
from ..models.optimus.backbones import load_config, load_model, max_positions, vocabulary_head
from ..models.optimus.injection import LatentMemory
from ..models.tokenizing import tokenize
from .batching import batches
from .branches import Branches

_MAX_WEIGHTS = 400_000_000  # a second copy of a larger decoder might not fit in memory
_BATCH = 16
_CONTEXTS, _LENGTH = 8, 16  # rows of arbitrary tokens, after which the mean prediction says how common a token is
_AFTER = 3  # tokens past a change, by which it is judged
_FORGIVEN = 0.5
_SURPRISAL, _MISFIT = 0.4, 0.3  # the weights of a sentence's two faults


class Judge:
    """A pretrained causal language model. Training teaches a VAE's own decoder to trust its latent, jumble or not.

    For `worsening` such a decoder can stand in, with its `memory`. It then reads a latent of zero.
    """

    def __init__(self, decoder: Any, memory: LatentMemory | None = None) -> None:
        config, self._memory = decoder.config, memory
        self.decoder, self.start = decoder, config.eos_token_id if config.bos_token_id is None else config.bos_token_id
        arbitrary = torch.linspace(0, config.vocab_size - 1, _CONTEXTS * _LENGTH).long().view(_LENGTH, _CONTEXTS).T
        ids = torch.cat([torch.full((len(arbitrary), 1), self.start), arbitrary], 1).to(decoder.device)
        with torch.no_grad(), fast_linears(decoder):
            logits = decoder(ids, attention_mask=torch.ones_like(ids), **self._options(len(ids))).logits[:, 1:]
        self.rarity = -logits.float().softmax(-1).mean((0, 1)).log()  # each token's surprisal out of context

    @classmethod
    def of(cls, model: TextVAE) -> "Judge | None":
        """From the backbone that the decoder started as, if it is small and on this machine. Nothing is downloaded."""
        if not getattr(model.config, "backbones", None) or model.decoder.num_parameters() > _MAX_WEIGHTS:
            return None
        source = model.config.backbone_source("decoder")
        hub = model._cache_options | {"revision": source["revision"], "local_files_only": True}
        try:
            config = load_config("decoder", source["name"], **hub)
            decoder = load_model("decoder", source["name"], config, model.dtype, **hub)
        except (OSError, ValueError):
            return None
        return cls(decoder.to(model.device).eval())

    def suits(self, model: TextVAE) -> bool:
        return (self.rarity.device, self.decoder.dtype) == (model.device, model.dtype)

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
        rows = [torch.tensor([self.start, *ids][: max_positions(config)]) for ids in known]
        faults = torch.empty(len(rows))
        for numbers, targets, nats in token_nats(decoder, rows):
            misfit = (nats - self.rarity[targets.clamp_min(0)]).relu().sum(1)
            faults[numbers] = (_SURPRISAL * nats.sum(1) / (targets >= 0).sum(1) + _MISFIT * misfit).cpu()
        return faults

    @torch.no_grad()
    def worsening(self, tokenizer: Any, text: str, others: list[str]) -> list[float]:
        """The nats by which each of `others`, which differs from `text` in one place, is less likely around there.

        Half of what a rarer word costs anywhere is forgiven. All share one pass over what comes before their change.
        """
        if not others:
            return []
        decoder, limit = self.decoder, max_positions(self.decoder.config)
        pieces = tokenize(tokenizer, [f" {each}" for each in (text, *others)], add_special_tokens=False)["input_ids"]
        source, *rows = ([self.start, *(min(token, len(self.rarity) - 1) for token in ids)][:limit] for ids in pieces)
        branches, spans = Branches(source), []
        for row in rows:
            start = _shared(source, row)
            left = max(0, _shared(source[start:][::-1], row[start:][::-1]) - _AFTER)
            spans.append((slice(start - 1, len(source) - left - 1), branches.add(start, row[start : len(row) - left])))
        inputs = {name: each.to(decoder.device) for name, each in branches.inputs(decoder.dtype).items()}
        wanted = torch.tensor(branches.targets, device=decoder.device)
        with fast_linears(decoder):
            hidden = decoder.base_model(**inputs, **self._options(1)).last_hidden_state[0, branches.readers]
            nats = token_losses(vocabulary_head(decoder), hidden, wanted, len(self.rarity))
        costs = (nats - _FORGIVEN * self.rarity[wanted]).cpu()
        return [float(costs[ours].sum() - costs[theirs].sum()) for theirs, ours in spans]

    def _options(self, rows: int) -> dict[str, Any]:
        if self._memory is None:
            return {"use_cache": False}
        zeros = self._memory.linear.weight.new_zeros(rows, self._memory.linear.out_features)
        return {"use_cache": False, "latent_memory": self._memory.by_layer(zeros)}


def _shared(one: list[int], other: list[int]) -> int:
    """The length of their common start."""
    return sum(takewhile(bool, map(int.__eq__, one, other)))


class KeptJudge:
    """It is loaded when it is first needed, and kept."""

    _loading = Lock()
    _judge: Judge | None = None
    _stand_in: Judge | None = None

    def of(self, model: Any) -> Judge | None:
        with self._loading:
            if self._judge is None or not self._judge.suits(model):
                self._judge = Judge.of(model)
            return self._judge

    def or_own(self, model: Any) -> Judge:
        """The model's own decoder, where its backbone is not at hand."""
        if judge := self.of(model):
            return judge
        with self._loading, inference(model):
            if self._stand_in is None or not self._stand_in.suits(model):
                self._stand_in = Judge(model.decoder, model.to_memory)
            return self._stand_in


def token_nats(decoder: Any, rows: list[Tensor]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Batches of row numbers, with the tokens after each row's first (−1 at padding), and their surprisals."""
    for numbers in batches([len(row) for row in rows], _BATCH):
        padded = pad_sequence([rows[number] for number in numbers], True, -1).to(decoder.device)
        targets, is_text = padded[:, 1:], padded[:, 1:] >= 0
        with fast_linears(decoder):
            output = decoder.base_model(padded.clamp_min(0), attention_mask=padded >= 0, use_cache=False)
            hidden = output.last_hidden_state[:, :-1][is_text]
            losses = token_losses(vocabulary_head(decoder), hidden, targets[is_text], decoder.config.vocab_size)
        yield numbers, targets, losses.new_zeros(is_text.shape).masked_scatter(is_text, losses)
