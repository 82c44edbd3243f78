import numpy as np
import pytest
import torch
from tiny import CORPUS, SENTENCES

from optimus_hf import LatentSpace
from optimus_hf.data.grammar import all_factors

A, B = "A girl sang in the garden.", "Two sailors will sleep on the beach."


def test_the_model_learned_to_reconstruct_and_to_stop(space, caplog):
    texts = CORPUS[::37]
    assert sum(map(str.__eq__, space.reconstruct(texts), texts)) >= 0.95 * len(texts)
    assert not caplog.text


def test_shapes(space):
    assert space.encode(A).shape == (32,)
    assert space.encode([A]).shape == (1, 32)
    assert space.encode([]).shape == (0, 32)
    assert space.reconstruct([]) == space.decode([]) == []
    assert space.reconstruct(A) == [A]


def test_beams_count_towards_the_batch(space):
    small, rows = LatentSpace(space.model, space.processor, batch_size=4), []
    hook = space.model.decoder.register_forward_hook(lambda _, __, output: rows.append(len(output.logits)))
    assert len(small.sample(5, seed=0, num_beams=2, max_new_tokens=2)) == 5
    hook.remove()
    assert max(rows) == 4


def test_batching_keeps_the_order_and_shows_progress(space, capsys):
    small = LatentSpace(space.model, space.processor, batch_size=5)
    latents = small.encode(iter(SENTENCES))
    torch.testing.assert_close(latents, torch.stack([space.encode(text) for text in SENTENCES]))
    assert small.decode(latents) == [space.decode(z)[0] for z in latents]
    one_by_one = torch.cat([space.score(text, z) for text, z in zip(SENTENCES, latents, strict=True)])
    torch.testing.assert_close(small.score(SENTENCES, latents), one_by_one, atol=1e-3, rtol=1e-4)
    out, error = capsys.readouterr()
    assert not out and all(activity in error for activity in ("Encoding", "Decoding", "Scoring"))


def test_stored_vectors_decode(space):
    latents = space.encode([A, B])
    for stored in (latents.numpy().astype(np.float64), latents.tolist(), list(latents), latents.half()):
        assert space.decode(stored) == [A, B]
    assert space.decode(latents.numpy()[::-1]) == [B, A]


def test_score_is_the_log_likelihood(space):
    latents = space.encode([A, B])
    nll = space.model(**space.processor([A, B], return_tensors="pt"), latents=latents).nll
    torch.testing.assert_close(space.score([A, B], latents), -nll)
    assert space.score(A, latents).argmax() == 0 and space.score([A, B], latents[1]).argmax() == 1


@pytest.mark.parametrize("method", ["linear", "spherical"])
def test_interpolation_runs_from_one_sentence_to_the_other(space, method):
    path = space.interpolate(A, B, steps=9, method=method)
    assert (len(path), path[0], path[-1]) == (9, A, B)
    assert set(path) - {A, B}


def test_analogy(space):
    assert space.analogy(A, "A girl sang by the river.", "Two dogs eat in the garden.") == "Two dogs eat by the river."


def test_a_direction_steers_sentences(space):
    garden, beach = ([f.text for f in all_factors() if f.place.endswith(end)] for end in ("garden", "beach"))
    direction = space.direction(garden[::2], beach[::2])
    texts = garden[1::20]
    assert space.edit(texts, direction, strength=0) == space.reconstruct(texts, refine=True)
    assert sum(map(str.__eq__, space.edit(texts, direction.numpy()), beach[1::20])) >= 0.8 * len(texts)


def test_a_seed_repeats_samples_and_leaves_the_callers_state(space):
    state = torch.get_rng_state()
    samples = space.sample(20, seed=0, do_sample=True)
    assert samples == space.sample(20, seed=0, do_sample=True) != space.sample(20, seed=1, do_sample=True)
    assert len(set(samples)) > 15
    assert torch.equal(torch.get_rng_state(), state)
    assert space.sample(20) != space.sample(20)


def test_each_sampling_option_takes_effect(space):
    def sample(**options):
        return space.sample(20, seed=0, **options)

    greedy, hot = sample(), sample(do_sample=True, temperature=5.0)
    assert hot != sample(do_sample=True) != greedy
    assert hot == sample(temperature=5, top_k=0) != sample(temperature=5.0, top_k=50)
    assert sample(do_sample=True, top_k=1) == sample(do_sample=True, top_p=1e-6) == greedy
    assert sample(repetition_penalty=0.01) != greedy


def test_variations_stay_near(space):
    def shared_words(texts):
        return sum(len(set(text.split()) & set(A.split())) for text in texts)

    varied = space.vary(A, 10, seed=0, strength=0.4)
    assert varied == space.vary(A, 10, seed=0, strength=0.4) and len(varied) == 10
    assert shared_words(varied) > 1.3 * shared_words(space.sample(10, seed=0))
    assert space.vary(A, 2, strength=0) == [A, A]


def test_a_cut_sentence_is_reported(space, caplog):
    assert space.reconstruct(A, max_new_tokens=2) == ["A girl"]
    assert "1 of 1 sentences were cut" in caplog.text


def test_reconstruction_makes_room_for_a_long_sentence(space, monkeypatch):
    monkeypatch.setattr(space.model.config, "decode_length", 2)
    assert space.reconstruct(B) == [B]


def test_a_model_in_training_is_run_without_dropout_and_left_as_it_was(build):
    model, processor = build(mean_norm="batch")
    space = LatentSpace(model.train(), processor)
    assert torch.equal(space.encode(A), space.encode(A))
    assert model.training


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda space: space.encode([A, " "]), "Sentence 2 of 2 is empty"),
        (lambda space: space.encode([A] * 99 + ["dog " * 99]), "Sentence 100 of 100 .* too long"),
        (lambda space: space.decode(torch.zeros(3, 5)), "latent size is 32"),
        (lambda space: space.decode(torch.full((32,), torch.nan)), "NaN"),
        (lambda space: space.decode([A]), "encode them first"),
        (lambda space: space.decode(torch.zeros(32), temprature=1), "temprature"),
        (lambda space: space.decode(torch.zeros(32), num_beams=0), "num_beams"),
        (lambda space: space.sample(1, prior="uniform"), "fitted, standard"),
        (lambda space: space.score([A, B], torch.zeros(3, 32)), "3 latents for 2 sentences"),
        (lambda space: space.interpolate(A, B, steps=1), "steps"),
        (lambda space: space.interpolate(A, B, steps=10**9), "steps"),
        (lambda space: space.analogy(A, B, [A]), "not a string"),
        (lambda space: space.sample(-1), "n must be"),
        (lambda space: space.sample(1, seed="x"), "seed"),
        (lambda space: space.vary(A, strength=2), "strength"),
        (lambda space: space.direction([], [A]), "at least one sentence"),
        (lambda space: space.edit([A], torch.zeros(3)), "direction has shape"),
        (
            lambda space: LatentSpace.from_pretrained("/everyday-english"),
            "Included in the package: general-english, everyday-english",
        ),
        (lambda space: LatentSpace.from_pretrained("/no/such/folder"), "no folder '/no/such/folder'"),
        (lambda space: LatentSpace.from_pretrained("x", dtype="int8"), "float32, bfloat16"),
        (lambda space: LatentSpace.from_pretrained("x", device="abacus"), "no device"),
    ],
)
def test_a_bad_argument_raises_a_value_error(space, call, message):
    with pytest.raises(ValueError, match=message):
        call(space)
