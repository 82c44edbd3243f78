"""Measures the move of each edit in a model's learned part, from the rewriter's training pairs."""

import random
from collections import defaultdict

import torch
from torch import Tensor

from optimus_hf import LatentSpace

PAIRS, LONGEST = 250, 12  # for each cue; words, since a word moves a long sentence less
TENSES = ("past", "present", "future")
# Each cue's two sides. The second names the edit that it asks for, and the same cue reversed asks for the first.
SIDES = (
    *(("present", "past"), ("present", "future"), ("past", "future"), ("negative", "positive")),
    *(("affirmation", "negation"), ("statement", "question"), ("singular", "plural")),
)


def moves(space: LatentSpace, rows: list[dict[str, str]]) -> dict[tuple[str, str], Tensor]:
    pairs = defaultdict(list)
    for row in random.Random(0).sample(rows, len(rows)):
        if row["text"][0].isupper() and len(row["text"].split()) <= LONGEST:
            for one, other in SIDES:
                if one in row and other in row and row[one] != row[other] and len(pairs[one, other]) < PAIRS:
                    pairs[one, other].append((row[one], row[other]))
    found = {}
    for sides in SIDES:
        before, after = (space.posterior(texts).learned.mean for texts in zip(*pairs[sides], strict=True))
        found[sides] = after - before
    return found


def cue_weights(found: dict[tuple[str, str], Tensor], kinds: list[str]) -> dict[str, Tensor]:
    means = torch.stack([each.mean(0) for each in found.values()])
    names = [other for _, other in found] + [one for one, _ in found]
    return {
        "vectors": torch.cat([means, -means]),
        "kinds": torch.tensor(list(map(kinds.index, names))),
    }


def directions(found: dict[tuple[str, str], Tensor]) -> dict[str, Tensor]:
    """By name. Of two cues for one edit, the first."""
    named: dict[str, Tensor] = {}
    for (one, other), each in found.items():
        named.setdefault(other, each.mean(0))
        named.setdefault(one, -each.mean(0))
    return named
