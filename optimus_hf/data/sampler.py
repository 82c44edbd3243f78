"""Shuffling that puts sentences of similar length in one batch."""

from collections.abc import Iterator, Sequence

import torch
from torch.utils.data import Sampler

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
