from itertools import chain, islice

import pytest
import torch

from optimus_hf.data.grammar import Factors, all_factors
from optimus_hf.data.sampler import LengthBucketSampler, LengthBucketStream


@pytest.mark.parametrize("count", [1, 7, 8, 803, 2001])
def test_every_row_comes_once(count):
    assert sorted(LengthBucketSampler([row % 13 for row in range(count)], 8, seed=0)) == list(range(count))


def test_batches_hold_one_length_and_come_in_no_order():
    lengths = torch.randint(3, 30, (4000,), generator=torch.Generator().manual_seed(0))
    batches = lengths[list(LengthBucketSampler(lengths.tolist(), 8, seed=0))].view(-1, 8)
    widths = batches.amax(1)
    assert widths.sum() * 8 < 1.02 * lengths.sum()
    assert torch.corrcoef(torch.stack([widths[:-1], widths[1:]]))[0, 1].abs() < 0.15


def test_the_order_depends_on_the_seed_and_the_epoch_alone():
    def order(seed, epoch):
        sampler = LengthBucketSampler(list(range(64)), 4, seed)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert order(0, 0) == order(0, 0)
    assert order(0, 1) != order(0, 0) != order(7, 0)


def test_each_built_in_sentence_has_its_own_factors():
    assert len({factors.text for factors in all_factors()}) == len(all_factors())
    assert Factors("child", "plural", "eat", "past", "by the river").text == "Two children ate by the river."
    assert Factors("dog", "singular", "eat", "present", "on the beach").text == "A dog eats on the beach."


def batches_of(rows, count, size=8, length_of=lambda row: row % 13):
    stream = iter(LengthBucketStream(rows, size, 0, length_of))
    return [list(islice(stream, size)) for _ in range(count)]


def test_a_stream_is_batched_by_length_and_read_a_bucket_at_a_time():
    rows = iter(range(10**9))
    batches = batches_of(rows, 100)
    assert sorted(chain(*batches)) == list(range(800)) and next(rows) == 800
    lengths = [[row % 13 for row in batch] for batch in batches]
    assert all(max(batch) - min(batch) <= 1 for batch in lengths)
    assert lengths != sorted(lengths)


@pytest.mark.parametrize("count", [1, 3, 20, 803])
def test_a_stream_repeats_without_losing_a_row(count):
    assert sorted(chain(*batches_of(range(count), count))) == sorted([*range(count)] * 8)
    assert list(chain(*batches_of(range(count), count, length_of=None))) == [*range(count)] * 8


def test_a_small_stream_has_no_copies_in_a_batch_and_a_spent_one_ends():
    assert all(len(set(batch)) == 8 for batch in batches_of(range(16), 10))
    assert len(list(LengthBucketStream(iter(range(20)), 8, 0, None))) == 16
