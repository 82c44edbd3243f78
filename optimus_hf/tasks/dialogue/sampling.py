"""Nucleus sampling without sorting the vocabulary, which on a CPU costs several times what a small decoder does."""

import torch
from torch import Tensor
from transformers import LogitsProcessor


class NucleusSampler(LogitsProcessor):
    """Draws each next token as `top_p` would, and leaves it as the only choice of a greedy `generate`."""

    def __init__(self, top_p: float, end_token: int) -> None:
        self.top_p, self.end_token = top_p, end_token

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        going = (input_ids[:, 1:] != self.end_token).all(1).nonzero()[:, 0]
        chosen = torch.full_like(scores, -torch.inf)
        chosen[going, draw_from_nucleus(scores[going].softmax(1), self.top_p)] = 0.0
        return chosen


def draw_from_nucleus(chances: Tensor, top_p: float) -> Tensor:
    """One token for each row. A draw from outside the nucleus is made again, among the likelier tokens only."""
    totals = chances.cumsum(1)
    points = (1 - torch.rand_like(totals[:, :1])) * totals[:, -1:]  # never 0, which could find a token with no chance
    tokens = torch.searchsorted(totals, points).clamp(max=chances.shape[1] - 1)
    likelier = chances.where(chances > chances.gather(1, tokens), 0.0)
    tokens, outside = tokens[:, 0], likelier.sum(1) > top_p
    if outside.any():
        tokens[outside] = draw_from_nucleus(likelier[outside], top_p)
    return tokens
