"""The sentences of each job, the same for every contender."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

from optimus_hf.data.sampler import LengthBucketSampler

T = TypeVar("T")

BATCH = 32
TOKENS = 16
IMPORTANCE_SAMPLES = 100
_POOL = 6400


def workloads(sentences: list[str], processor: Any, scale: int) -> dict[str, dict[str, Any]]:
    """`scale` multiplies the work in a turn of the jobs whose size is free, for devices that would finish at once."""
    pool = random.Random(0).choices(sentences, k=_POOL)
    lengths = processor.count_tokens(pool, check=True)
    order = list(LengthBucketSampler(lengths, BATCH, seed=0))
    batches = [order[start : start + BATCH] for start in range(0, _POOL, BATCH)]
    batches.sort(key=lambda rows: sum(lengths[row] for row in rows))
    by_length = [pool[row] for row in sorted(range(_POOL), key=lengths.__getitem__)]
    trained = [pool[row] for rows in spread(batches, 4 * scale) for row in rows]
    return {
        "train": {"sentences": trained, "batch": BATCH},
        "train_frozen": {"sentences": trained, "batch": BATCH},
        # One sentence at a time costs the same however many there are, so the baseline takes a share of these two.
        "encode": {"sentences": spread(by_length, 512 * scale), "baseline_share": 8},
        "decode": {"latents": 64, "tokens": TOKENS, "baseline_share": 16},
        "interpolate": {"sentences": spread(by_length, 2), "steps": 11, "tokens": TOKENS},
        "likelihood": {"sentences": spread(by_length, 3 * scale), "samples": IMPORTANCE_SAMPLES},
    }


def spread(items: Sequence[T], count: int) -> list[T]:
    """The middle item of each of `count` equal parts: a small sample of a sorted list, with its whole range."""
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]
