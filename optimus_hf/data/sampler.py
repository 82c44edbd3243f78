"""Shuffling that puts sentences of similar length in one batch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

import torch
from torch.utils.data import IterableDataset, Sampler

BATCHES_PER_BUCKET = 100  # as in the original Optimus


class LengthBucketSampler(Sampler[int]):
    """Shuffles the rows, sorts each bucket of 100 batches by length, then shuffles the batches.

    The order depends on the seed and the epoch alone. transformers' `LengthGroupedSampler` draws on the global random
    state, so a run resumed in the middle of an epoch would see other batches; it also runs from long to short.
    """

    def __init__(self, lengths: Sequence[int], batch_size: int, seed: int) -> None:
        self.lengths = torch.tensor(lengths)
        self.batch_size = batch_size
        self.seed = seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        order = torch.randperm(len(self), generator=generator)
        whole = len(self) - len(self) % self.batch_size  # a short batch stays last, or it would shift all the others
        buckets = order[:whole].split(BATCHES_PER_BUCKET * self.batch_size)
        batches = torch.cat([rows[self.lengths[rows].argsort(stable=True)] for rows in buckets])
        batches = batches.view(whole // self.batch_size, self.batch_size)
        yield from batches[torch.randperm(len(batches), generator=generator)].flatten().tolist()
        yield from order[whole:].tolist()


class LengthBucketStream(IterableDataset[Any]):
    """A stream without end, whose buckets are ordered as `LengthBucketSampler` orders them. Memory holds one bucket.

    To the Trainer all passes are one epoch, and that is the only kind of stream that it resumes exactly. Without
    `length_of`, the rows keep their order.
    """

    def __init__(self, rows: Any, batch_size: int, seed: int, length_of: Callable[[Any], int] | None) -> None:
        self.rows, self.batch_size, self.seed, self.length_of = rows, batch_size, seed, length_of

    def __iter__(self) -> Iterator[Any]:
        seeds = count(self.seed)
        waiting: list[Any] = []  # too few for a batch, so they join the next pass
        for epoch in count():
            start_pass(self.rows, epoch)
            rows = iter(self.rows)
            if not (first := list(islice(rows, 1))):
                return
            rows = chain(waiting, first, rows)
            waiting = []
            # A bucket ends with its pass. Otherwise sorting would put the copies of a sentence in one batch.
            while bucket := list(islice(rows, BATCHES_PER_BUCKET * self.batch_size)):
                whole = len(bucket) - len(bucket) % self.batch_size
                bucket, waiting = bucket[:whole], bucket[whole:]
                if self.length_of is None or not bucket:
                    yield from bucket
                else:
                    order = LengthBucketSampler(list(map(self.length_of, bucket)), self.batch_size, next(seeds))
                    yield from (bucket[index] for index in order)


def start_pass(stream: Any, epoch: int) -> None:
    """A shuffled stream from `datasets` has another order in each pass."""
    if hasattr(stream, "set_epoch"):
        stream.set_epoch(epoch)
