"""Reverse perplexity (Zhao et al. 2018): how well a language model trained on samples predicts real text.

Fluent but repetitive samples have a good forward perplexity. Here they do badly, since they teach so little.
"""

import copy
import math
from collections import Counter
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..latent.seeding import seeded
from .diversity import words_of
from .estimates import Figures, perplexity_of

_BOUNDARY, _UNKNOWN = 0, 1
_VOCABULARY = 10_000
_WIDTH = 200  # two layers of 200, as in Ghose and Poupart (2023)
_BATCH = 32
_MAX_EPOCHS = 30


class _WordModel(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, _WIDTH)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, num_layers=2, dropout=0.3, batch_first=True)
        self.dropout = nn.Dropout(0.3)
        self.head = nn.Linear(_WIDTH, vocabulary)

    def forward(self, rows: list[Tensor]) -> Tensor:
        """−log p of each row, in nats."""
        ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.head.weight.device)
        hidden, _ = self.lstm(self.dropout(self.embedding(ids[:, :-1].clamp_min(0))))
        scored = ids[:, 1:] >= 0
        losses = F.cross_entropy(self.head(self.dropout(hidden[scored])), ids[:, 1:][scored], reduction="none")
        return losses.new_zeros(scored.shape).masked_scatter(scored, losses).sum(1)

    @torch.no_grad()
    def score(self, rows: list[Tensor]) -> Tensor:
        self.eval()
        return torch.cat([self(rows[start : start + _BATCH]) for start in range(0, len(rows), _BATCH)]).cpu()


def reverse_perplexity(samples: Sequence[str], real: Sequence[str], device: torch.device, seed: int) -> Figures:
    """Per word of `real`, the end of each sentence included.

    The vocabulary is the words of `real`, so that it is the same for every set of samples compared. A tenth of the
    samples decides when training stops, and `real` is scored once.
    """
    counts = Counter(word for sentence in real for word in words_of(sentence))
    index = {word: number for number, (word, _) in enumerate(counts.most_common(_VOCABULARY), _UNKNOWN + 1)}

    def encoded(sentences: Sequence[str]) -> list[Tensor]:
        rows = ([index.get(word, _UNKNOWN) for word in words_of(sentence)] for sentence in sentences)
        return [torch.tensor([_BOUNDARY, *row, _BOUNDARY]) for row in rows]

    rows, held = encoded(samples), max(1, len(samples) // 10)
    with seeded(seed), torch.inference_mode(False), torch.enable_grad():
        model = _train(_WordModel(len(index) + 2).to(device), rows[held:], rows[:held])
    test = encoded(real)
    return perplexity_of("reverse_perplexity", model.score(test), torch.tensor([len(row) - 1 for row in test]))


def _train(model: _WordModel, rows: list[Tensor], held_out: list[Tensor]) -> _WordModel:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    best, best_loss = model, math.inf
    for _ in range(_MAX_EPOCHS):
        model.train()
        for batch in torch.randperm(len(rows)).split(_BATCH):
            optimizer.zero_grad()
            model([rows[row] for row in batch]).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        loss = model.score(held_out).sum().item()
        if loss >= best_loss:
            break
        best, best_loss = copy.deepcopy(model), loss
    return best
