import copy
import logging
import random
from functools import cache
from itertools import combinations, pairwise

import pytest
import torch
from tiny import CORPUS
from transformers import AutoModelForCausalLM

from optimus_hf import LatentSpace
from optimus_hf.space.chains import cheapest_chain
from optimus_hf.space.judge import Judge
from optimus_hf.space.path_search import MAX_SENTENCES, RADIUS, PathSearch
from optimus_hf.space.word_distance import edit_distances, units_of

A, B = "A girl sang in the garden.", "Two sailors will sleep on the beach."


@cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))


def largest_step(path):
    return max(distance(*step) for step in pairwise(map(units_of, path)))


@pytest.fixture
def decoded(space, monkeypatch):
    """Gains each latent that is decoded, with its sentence."""
    found, generate = [], space.model.generate

    def recording(latents, **options):
        ids = generate(latents=latents, **options)
        found.extend(zip(latents, space.processor.batch_decode(ids, skip_special_tokens=True), strict=True))
        return ids

    monkeypatch.setattr(space.model, "generate", recording)
    return found


def test_a_path_takes_smaller_steps_than_the_line(space):
    pairs = [(A, B), (CORPUS[0], CORPUS[-1]), (CORPUS[1234], B)]
    gradual, linear = ([space.interpolate(*ends, 5, method) for ends in pairs] for method in ("gradual", "linear"))
    assert [(path[0], path[-1], len(set(path))) for path in gradual] == [(*ends, 5) for ends in pairs]
    assert sum(map(largest_step, gradual)) < sum(map(largest_step, linear))


def test_each_sentence_is_decoded_near_the_line(space, decoded):
    path = space.interpolate(A, B)
    start, end = space.encode([A, B])
    line = start.lerp(end, torch.linspace(0, 1, 500)[:, None])
    assert set(path[1:-1]) <= {text for _, text in decoded} - {A, B}
    assert max((line - latent).norm(dim=1).min() for latent, _ in decoded) <= 1.01 * RADIUS * (end - start).norm()


def test_a_large_vocabulary_is_cut_to_what_the_ends_make_likely(space, monkeypatch):
    monkeypatch.setattr("optimus_hf.space.paths._VOCABULARY", 1)
    words = {word for text in space.interpolate(A, B, 4) for word in units_of(text)}
    assert len(words - {*units_of(A), *units_of(B)}) <= 1


def test_a_path_repeats_and_leaves_the_random_state(space):
    fresh = LatentSpace(space.model, space.processor)  # which has yet to load its judge
    state = torch.get_rng_state()
    path = fresh.interpolate(A, B)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(3)
    with torch.inference_mode():
        assert space.interpolate(A, B) == path
    assert space.interpolate(A, B, seed=1) != path


def test_the_ends_are_the_callers_strings(space):
    odd = "a GIRL sang, in the beach?"
    assert space.interpolate(odd, B, 3, refine=False)[::2] == [odd, B]


def test_equal_ends_and_two_steps_need_no_search(space, decoded):
    assert space.interpolate(A, A, 5) == [A] * 5
    assert space.interpolate(A, A.upper(), 4) == [A, A, A.upper(), A.upper()]
    assert space.interpolate(A, B, 2) == [A, B]
    assert decoded == []


def test_many_steps_cost_no_more_than_a_few_dozen(space, decoded, caplog):
    caplog.set_level(logging.INFO, "optimus_hf")
    path = space.interpolate(A, B, 10_000)
    assert (len(path), path[0], path[-1]) == (10_000, A, B) and len(decoded) < 1000
    assert 7 < len(set(path)) <= MAX_SENTENCES and "so some repeat" in caplog.text
    assert sum(a != b for a, b in pairwise(path)) == len(set(path)) - 1  # it never returns to a sentence
    lead = [distance(units_of(A), units) - distance(units, units_of(B)) for units in map(units_of, path)]
    assert lead == sorted(lead)


def test_generate_arguments_reach_the_candidates(space, caplog):
    banned = space.processor.tokenizer(" the", add_special_tokens=False)["input_ids"]
    inner = space.interpolate(A, B, 4, num_beams=2, bad_words_ids=[banned])[1:-1]
    assert set(inner) - {A, B} and not any(" the " in text for text in set(inner) - {A, B})
    short = space.interpolate(A, B, 3, max_new_tokens=3)[1]
    assert len(short.split()) <= 3 and "cut" in caplog.text


@pytest.mark.parametrize(
    "options", [{"num_return_sequences": 2}, {"streamer": object()}, {"method": "cubic"}], ids=list
)
def test_what_a_path_cannot_honour_is_refused_by_name(space, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        space.interpolate(A, B, 2, **options)


def test_a_path_needs_no_backbone(space, tmp_path):
    model = copy.deepcopy(space.model)
    for name in (str(tmp_path / "gone"), "nobody/not-in-the-cache"):
        model.config.backbones["decoder"]["name"] = name
        assert Judge.of(model) is None
    assert len(set(LatentSpace(model, space.processor).interpolate(A, B, 4))) == 4


@pytest.mark.parametrize(
    ("architecture", "ends", "condition"), [("lstm", (A, B), None), ("cvae", ("talks", "plumped"), ["third", "past"])]
)
def test_an_untrained_recurrent_model_still_gives_a_path(build_any, architecture, ends, condition):
    space = LatentSpace(*build_any(architecture)[:2], quiet=True)
    path = space.interpolate(*ends, 4, refine=2, condition=condition, max_new_tokens=5)
    assert (len(path), path[0], path[-1]) == (4, *ends) and set(path) - set(ends)


def test_the_judge_reads_with_the_pretrained_decoder(space, backbone):
    judge, tokenizer = Judge.of(space.model), space.processor.tokenizer
    pretrained, expected = AutoModelForCausalLM.from_pretrained(backbone("gpt2")), []
    for text in (A, B):
        ids = torch.tensor([pretrained.config.bos_token_id, *tokenizer(text, add_special_tokens=False)["input_ids"]])
        nats = torch.nn.functional.cross_entropy(pretrained(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        expected.append(0.4 * nats.mean() + 0.3 * (nats - judge.rarity[ids[1:]]).relu().sum())
    torch.testing.assert_close(judge.faults(tokenizer, [A, B]), torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("sound", ["a b y z", "w x c d"])
def test_of_two_equal_steps_the_one_that_reads_better_is_taken(sound):
    search = PathSearch(
        write=lambda latents, *_: ["a b y z", "w x c d", "", "far from both of the ends"] * (len(latents) // 4),
        encode=lambda texts: torch.zeros(len(texts), 2),
        faults=lambda texts: torch.tensor([float(text != sound) for text in texts]),
        quiet=True,
        generator=torch.Generator().manual_seed(0),
    )
    assert search.between(["a b c d", "w x y z"], torch.eye(2), 3) == ["a b c d", sound, "w x y z"]


def test_edit_distances():
    assert units_of("Don't STOP, Zoë!") == ("don't", "stop", "zoë") and units_of("Go!", letters=True) == ("g", "o")
    generator = random.Random(0)
    rows = [(), *(tuple(generator.choices("abc", k=generator.randrange(8))) for _ in range(30))]
    assert edit_distances(rows[:20], rows).tolist() == [[distance(a, b) for b in rows] for a in rows[:20]]


@pytest.mark.parametrize("unused_cost", [0.0, 0.3, 10.0])
def test_the_chain_is_the_cheapest_of_all(unused_cost):
    costs = torch.rand(8, 8, generator=torch.Generator().manual_seed(0))
    chains = [[0, *inner, 7] for count in range(4) for inner in combinations(range(1, 7), count)]
    best = min(chains, key=lambda chain: costs[chain[:-1], chain[1:]].sum() + (5 - len(chain)) * unused_cost)
    assert cheapest_chain(costs, 4, unused_cost) == best
