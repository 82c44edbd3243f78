"""Which of a context's candidate replies to keep."""

import math
import re
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ...space import LatentSpace
from .fusion import affinity
from .sampling import Candidate

# Chosen on DailyDialog's validation contexts. Without the last three, a bare "Yes." or an echo wins.
_WEIGHTS = {"surprisal": -2.5, "affinity": 0.15, "agreement": 5.0, "length": 1.0, "echo": -2.0, "repeats": -3.0}


def best_first(space: LatentSpace, candidates: list[Candidate], turns: list[str], latent: Tensor) -> list[Candidate]:
    """By how well each suits the context of `turns`, which lies at `latent`. Cut and unreadable ones come last."""
    scores = torch.full((len(candidates),), -torch.inf)
    if places := space.processor._readable([each.text for each in candidates]):
        found = traits(space, [candidates[place] for place in places], turns, latent)
        scores[places] = torch.stack([weight * found[name] for name, weight in _WEIGHTS.items()]).sum(0)
    ranked = [candidates[row] for row in scores.argsort(descending=True, stable=True)]
    return sorted(ranked, key=lambda each: each.is_cut)


def traits(space: LatentSpace, candidates: list[Candidate], turns: list[str], latent: Tensor) -> dict[str, Tensor]:
    """For each candidate, by name.

    `agreement` is its mean cosine with the others, and `echo` the share of its words that the last turn has.
    """
    latents = space.encode([each.text for each in candidates])
    directions = F.normalize(latents)
    replies, said = [_words(each.text) for each in candidates], list(map(_words, turns))
    last, pairs = set(said[-1]), {pair for words in said for pair in pairwise(words)}
    return {
        "surprisal": torch.tensor([each.surprisal for each in candidates]),
        "affinity": affinity(latent.cpu(), latents),
        "agreement": (directions @ directions.sum(0) - 1) / max(len(candidates) - 1, 1),
        "length": torch.tensor([math.log(len(words) + 2) for words in replies]),
        "echo": torch.tensor([sum(word in last for word in words) / max(len(words), 1) for words in replies]),
        "repeats": torch.tensor([_repeats(words, pairs) for words in replies]),
    }


def _repeats(words: list[str], earlier: set[tuple[str, str]]) -> float:
    """The share of its word pairs that were said before, in any turn or by itself."""
    pairs = list(pairwise(words))
    return (len(pairs) - len(set(pairs) - earlier)) / max(len(pairs), 1)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['’]\w+)?", text.casefold())
