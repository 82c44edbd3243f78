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
from ..models.optimus.backbones import load_config, load_model, max_positions, vocabulary_head
from ..models.tokenizing import tokenize
from .batching import batches

_MAX_WEIGHTS = 400_000_000  # a second copy of a larger decoder might not fit in memory
_BATCH = 16
_CONTEXTS, _LENGTH = 8, 16  # rows of arbitrary tokens, after which the mean prediction says how common a token is
_AFTER = 3  # tokens past a change, by which it is judged
_FORGIVEN = 0.5
_SURPRISAL, _MISFIT = 0.4, 0.3  # the weights of a sentence's two faults


class Judge:
    """A pretrained causal language model. Training teaches a VAE's own decoder to trust its latent, jumble or not."""

    def __init__(self, decoder: Any) -> None:
        config = decoder.config
        self.decoder, self.start = decoder, config.eos_token_id if config.bos_token_id is None else config.bos_token_id
        arbitrary = torch.linspace(0, config.vocab_size - 1, _CONTEXTS * _LENGTH).long().view(_LENGTH, _CONTEXTS).T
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
        hub = model._cache_options | {"revision": source["revision"], "local_files_only": True}
        try:
            config = load_config("decoder", source["name"], **hub)
            decoder = load_model("decoder", source["name"], config, model.dtype, **hub)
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
        ids, places, seen = (
            list(source),
            list(range(len(source))),
            [[*range(place + 1)] for place in range(len(source))],
        )
        readers, targets, spans = list(range(len(source) - 1)), source[1:], []
        for row in rows:
            start = _shared(source, row)
            left = max(0, _shared(source[start:][::-1], row[start:][::-1]) - _AFTER)
            new, first = row[start : len(row) - left], len(ids)
            spans.append((slice(start - 1, len(source) - left - 1), slice(len(targets), len(targets) + len(new))))
            ids, places, targets = ids + new[:-1], places + list(range(start, start + len(new) - 1)), targets + new
            seen += [[*range(start), *range(first, last + 1)] for last in range(first, len(ids))]
            readers += [start - 1, *range(first, len(ids))][: len(new)]
        mask = torch.full((len(ids), len(ids)), torch.finfo(decoder.dtype).min, dtype=decoder.dtype)
        for place, columns in enumerate(seen):
            mask[place, columns] = 0
        inputs = {
            "input_ids": torch.tensor([ids]),
            "position_ids": torch.tensor([places]),
            "attention_mask": mask[None, None],
        }
        wanted = torch.tensor(targets, device=decoder.device)
        with fast_linears(decoder):
            hidden = decoder.base_model(
                **{name: each.to(decoder.device) for name, each in inputs.items()}, use_cache=False
            )
            nats = token_losses(
                vocabulary_head(decoder), hidden.last_hidden_state[0, readers], wanted, len(self.rarity)
            )
        costs = (nats - _FORGIVEN * self.rarity[wanted]).cpu()
        return [float(costs[ours].sum() - costs[theirs].sum()) for theirs, ours in spans]


def _shared(one: list[int], other: list[int]) -> int:
    """The length of their common start."""
    return sum(takewhile(bool, map(int.__eq__, one, other)))


class KeptJudge:
    """It is loaded when it is first needed, and kept."""

    _loading = Lock()
    _judge: Judge | None = None

    def of(self, model: Any) -> Judge | None:
        with self._loading:
            if self._judge is None or not self._judge.suits(model):
                self._judge = Judge.of(model)
            return self._judge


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
