import hashlib
import random

import pytest
import torch

from optimus_hf.latent.alignment import align
from optimus_hf.latent.posterior import DiagonalGaussian, WithWording
from optimus_hf.latent.wording import EMPTY, MAX_VOCABULARY, read_wording, with_blank, with_wording

CAPACITY, LEARNED = 20, 5


def latents_of(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(MAX_VOCABULARY, (count, CAPACITY), generator=generator)
    lengths = torch.randint(1, CAPACITY + 1, (count, 1), generator=generator)
    lengths[0] = CAPACITY
    tokens = tokens.masked_fill(torch.arange(CAPACITY) >= lengths, EMPTY)
    return with_wording(torch.randn(count, LEARNED, generator=generator), tokens, CAPACITY), tokens


def read(latents, vocabulary=MAX_VOCABULARY):
    return read_wording(latents, LEARNED, vocabulary)


def test_the_code_is_as_documented_and_never_moves():
    latent = with_wording(torch.tensor([[0.3, -2.0]]), torch.tensor([[0, 50256]]), 3)[0]
    digest = hashlib.shake_128(b"".join(number.to_bytes(4, "little") for number in (1, 50257, 0))).digest(6)
    checksum = int.from_bytes(digest[:4], "little") % 531440 + 1
    digits = [checksum // 9**place % 9 for place in range(6)]
    assert latent[:4].tolist() == pytest.approx([0.3, -2.0, 0.3 * (-1) ** digest[4], -2.0 * (-1) ** digest[5]])
    assert (4 * latent[4:10]).tolist() == [digit - 9 * (digit > 4) for digit in digits]
    # 50,257 is 75841 in base 9
    assert (4 * latent[10:]).tolist() == [1, 0, 0, 0, 0, 0, 1, 4, -1, -4, -2, 0, *[0] * 6]


@pytest.mark.parametrize(
    "keep",
    [torch.clone, torch.Tensor.half, torch.Tensor.bfloat16, lambda z: z.round(decimals=1), lambda z: (z + z + z) / 3],
)
def test_tokens_come_back_however_the_vector_is_kept(keep):
    latents, tokens = latents_of(200)
    wording = read(keep(latents))
    assert wording.tokens.equal(tokens) and not wording.move.any()


def test_a_move_of_the_learned_part_is_read_and_leaves_the_tokens():
    latents, tokens = latents_of(5)
    move = torch.randn(5, LEARNED)
    wording = read(latents + with_blank(move, latents.shape[1]))
    assert wording.tokens.equal(tokens)
    torch.testing.assert_close(wording.move, move)
    torch.testing.assert_close(wording.distance, move.square().mean(1).sqrt())


def test_a_direction_averaged_from_whole_vectors_is_a_move():
    (z, tokens), direction = latents_of(5), torch.linspace(-1, 1, LEARNED)
    (before, _), (after, other) = latents_of(4000, 1), latents_of(4000, 2)
    after = with_wording(after[:, :LEARNED] + direction, other, CAPACITY)
    wording = read(z + after.mean(0) - before.mean(0))
    assert wording.tokens.equal(tokens)
    torch.testing.assert_close(wording.move, direction.expand(5, -1), atol=0.15, rtol=0)


def test_only_the_first_tokens_of_a_long_sentence_are_kept():
    tokens = torch.arange(CAPACITY + 7)[None]
    assert read(with_wording(torch.zeros(1, LEARNED), tokens, CAPACITY)).tokens.equal(tokens[:, :CAPACITY])


def test_what_is_no_sentences_wording_is_blank():
    (a, _), (b, _), (c, _) = (latents_of(300, seed) for seed in range(3))
    for mixed in (torch.zeros_like(a), torch.randn_like(a), (a + b) / 2, b - a + c, a - b, 1e30 * a):
        assert read(mixed).tokens.shape == (300, 0)
    assert not read(a, vocabulary=10).lengths.any()  # another model's
    assert read(torch.stack([a[0], (a[0] + b[0]) / 2])).lengths.tolist() == [CAPACITY, 0]


def test_a_wording_has_no_noise_and_no_kl():
    mean, logvar = torch.randn(3, 7), torch.randn(3, 7)
    posterior = WithWording(mean, DiagonalGaussian(mean[:, :2], logvar[:, :2]))
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean[:, :2], (logvar[:, :2] / 2).exp()), normal(0, 1))
    torch.testing.assert_close(posterior.kl(), torch.cat([expected, torch.zeros(3, 5)], 1))
    assert posterior.sample()[:, 2:].equal(mean[:, 2:])


def test_the_alignment_is_the_least_edit_distance():
    chance = random.Random(0)
    written, draft = (torch.tensor([chance.choices(range(4), k=size) for _ in range(30)]) for size in (7, 6))
    lengths = torch.tensor(chance.choices(range(1, 7), k=30))
    cosines = torch.rand(30, 7, 6, generator=torch.Generator().manual_seed(0))
    pointers, distances = align(written[..., None] == draft[:, None], cosines, lengths)
    for row in range(30):
        costs = [0.45 * place for place in range(lengths[row] + 1)]
        for step in range(8):
            assert distances[row, step] == pytest.approx(min(costs), abs=1e-5)
            assert costs[pointers[row, step]] == pytest.approx(min(costs), abs=1e-5)
            before, costs = costs, [costs[0] + 1]
            for place in range(lengths[row] * (step < 7)):
                swap = 0 if written[row, step] == draft[row, place] else 1.3 - cosines[row, step, place].item()
                costs.append(min(before[place] + swap, before[place + 1] + 1, costs[-1] + 0.45))
