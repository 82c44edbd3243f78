"""Nucleus sampling without sorting the vocabulary, which on a CPU costs several times what a small decoder does."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor
from transformers import LogitsProcessor


class NucleusSampler(LogitsProcessor):
    """Draws each next token as `top_p` would, and leaves it as the only choice of a greedy `generate`."""

    def __init__(self, top_p: float, end_token: int, generators: Sequence[torch.Generator]) -> None:
        self.top_p, self.end_token, self.generators = top_p, end_token, generators

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        going = (input_ids[:, 1:] != self.end_token).all(1).nonzero()[:, 0]
        chosen = torch.full_like(scores, -torch.inf)
        generators = [self.generators[row] for row in going.tolist()]
        if generators:
            chosen[going, draw_from_nucleus(scores[going].softmax(1), self.top_p, generators)] = 0.0
        return chosen


def draw_from_nucleus(chances: Tensor, top_p: float, generators: Sequence[torch.Generator]) -> Tensor:
    """One token for each row. A draw from outside the nucleus is made again, among the likelier tokens only."""
    totals = chances.cumsum(1)
    shares = torch.stack([torch.rand(1, generator=generator) for generator in generators]).to(totals)
    points = (1 - shares) * totals[:, -1:]  # never 0, which could find a token with no chance
    tokens = torch.searchsorted(totals, points).clamp(max=chances.shape[1] - 1)
    likelier = chances.where(chances > chances.gather(1, tokens), 0.0)
    tokens, outside = tokens[:, 0], likelier.sum(1) > top_p
    if again := list(compress(generators, outside.tolist())):
        tokens[outside] = draw_from_nucleus(likelier[outside], top_p, again)
    return tokens
