"""A training loss over part of the vocabulary, whose projection is half the cost of a small decoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Rare and unseen tokens are drawn more often than they occur, so that the model keeps learning not to write them.
_SMOOTHING, _FLATTENING = 0.3, 0.6


class SampledSoftmax:
    """Normalises over a batch's targets and about `size` tokens drawn by their `counts` in the corpus.

    A drawn token stands for 1 / p tokens, p being its chance, so the normaliser is unbiased. Its logarithm is not:
    the loss is a little lower than the full softmax's, on average.
    """

    def __init__(self, counts: Tensor, size: int) -> None:
        weights = (counts.double() + _SMOOTHING) ** _FLATTENING
        # Chances are proportional to the weights, capped at 1, and add up to `size`. Each candidate scale caps the
        # first few and shares the rest. Too few or too many capped gives a smaller one than the right number does.
        tails = weights.sort().values.cumsum(0).flip(0)[:size]
        scale = ((size - torch.arange(len(tails))) / tails).max()
        self.chances = (weights * scale).clamp(max=1).float()

    def losses(self, head: nn.Linear, hidden: Tensor, targets: Tensor) -> Tensor:
        """As `token_losses`. It draws on torch's global random state, which a checkpoint restores."""
        chances = self.chances.to(targets.device).index_fill(0, targets, 1.0)
        drawn = torch.rand_like(chances) < chances
        tokens = drawn.nonzero()[:, 0]
        logits = F.linear(hidden, head.weight[tokens], None if head.bias is None else head.bias[tokens])
        return F.cross_entropy(logits.float() - chances[tokens].log(), drawn.cumsum(0)[targets] - 1, reduction="none")
