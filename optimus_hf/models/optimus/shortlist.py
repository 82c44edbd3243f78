"""The decoder's output layer for a few of its tokens. The whole layer holds about half of a small decoder's weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Shortlist:
    """Only `tokens` can be written."""

    def __init__(self, head: nn.Linear, tokens: Tensor) -> None:
        self.tokens, self._vocabulary = tokens.unique(), head.out_features
        self._weight = head.weight[self.tokens]
        self._bias = None if head.bias is None else head.bias[self.tokens]

    def __call__(self, hidden: Tensor) -> Tensor:
        """Logits, with a column for each of `tokens`, which are sorted."""
        return F.linear(hidden, self._weight, self._bias)

    def spread(self, logits: Tensor) -> Tensor:
        """Those logits in the whole vocabulary, where every other token has −∞."""
        whole = logits.new_full((*logits.shape[:-1], self._vocabulary), -torch.inf)
        return whole.index_copy_(-1, self.tokens, logits)
