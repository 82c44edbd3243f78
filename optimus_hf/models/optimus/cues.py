"""Which of the rewriter's edits a move of the learned part asks for, if any."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_optimus import OptimusConfig

_MOST = 3  # edits in one move
_LEAST = 0.35  # of a cue, and of the strongest edit beside it, under which a move is too weak to be its edit
_EXPLAINED = 0.75  # the cosine between a move and its edits, under which it asks for something else as well
_USUAL = 2.0  # a few short examples give up to this much of a cue
_EAGERNESS = 1.0  # in nats, for each cue's length beyond that


class Cues(nn.Module):
    """A cue is the mean move of many pairs that differ by one edit. A direction from a few such pairs lies near it."""

    vectors: Tensor  # [cues, learned]
    kinds: Tensor  # [cues], places in `config.rewrites`

    def __init__(self, config: OptimusConfig) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(config.rewrite_cues, config.learned_size))
        self.register_buffer("kinds", torch.zeros(config.rewrite_cues, dtype=torch.long))

    @torch.no_grad()
    def forward(self, moves: Tensor) -> list[list[tuple[int, float]]]:
        """`edits_in` each move. Most of those that ask for none are far from any sum of cues, which is quick to see."""
        moves, span = moves.cpu(), torch.linalg.qr(self.vectors.float().cpu().T).Q
        is_near = ((moves @ span).norm(dim=1) >= _EXPLAINED * moves.norm(dim=1)).tolist()
        return [self.edits_in(move) if near else [] for move, near in zip(moves, is_near, strict=True)]

    @torch.no_grad()
    def edits_in(self, move: Tensor) -> list[tuple[int, float]]:
        """The kinds that add up to `move`, in the order to make them, each with its eagerness. By matching pursuit."""
        move, cues, kinds = move.cpu(), self.vectors.float().cpu(), self.kinds.tolist()
        chosen: list[int] = []
        amounts, rest = torch.empty(0), move
        for _ in range(min(_MOST, len(cues))):
            cosines = F.normalize(cues) @ rest
            cosines[
                [place for place, kind in enumerate(kinds) if kind in (kinds[each] for each in chosen)]
            ] = -torch.inf
            tried = [*chosen, int(cosines.argmax())]
            found = torch.linalg.lstsq(cues[tried].T, move[:, None]).solution[:, 0]
            if found.min() < _LEAST * max(1.0, float(found.max())):
                break
            chosen, amounts, rest = tried, found, move - found @ cues[tried]
        if rest.square().sum() > (1 - _EXPLAINED**2) * move.square().sum():
            return []
        eagerness = (_EAGERNESS * (amounts - _USUAL).clamp_min(0)).tolist()
        return sorted(zip((kinds[place] for place in chosen), eagerness, strict=True))
