"""How far into a draft the writing of its edit has come."""

import torch
import torch.nn.functional as F
from torch import Tensor

# An insertion costs 1. So a token like the draft's next one replaces it, an unlike one is inserted before it, and one
# that stands a place or two further on skips those between.
_DELETION = 0.45
_SUBSTITUTION = 1.3  # less the cosine of the two tokens


def align(same: Tensor, cosines: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For each prefix of the written tokens, the prefix of the draft at the least edit distance, and that distance.

    Args:
        same, cosines: `[batch, written, draft]`, for each pair of tokens.
        lengths: `[batch]`, of the drafts.

    Both results are `[batch, written + 1]`, and start with the empty prefix. No entry depends on a later token.
    """
    places = torch.arange(same.shape[2] + 1, device=same.device)
    deletions = _DELETION * places
    substitutions = (_SUBSTITUTION - cosines.float()).masked_fill(same, 0)
    rows = [deletions.expand(len(same), -1)]
    for costs in substitutions.unbind(1):
        reached = torch.minimum(rows[-1] + 1, F.pad(rows[-1][:, :-1] + costs, (1, 0), value=torch.inf))
        rows.append((reached - deletions).cummin(1).values + deletions)
    distances, pointers = torch.stack(rows, 1).masked_fill(places > lengths[:, None, None], torch.inf).min(2)
    return pointers, distances
