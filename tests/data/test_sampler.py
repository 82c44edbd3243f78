import pytest
import torch

from optimus_hf.data.grammar import Factors, all_factors
from optimus_hf.data.sampler import LengthBucketSampler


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
