"""Inference leaves the process alone, and a seed means the same however the rows are batched."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tiny import CORPUS
from transformers import GenerationConfig, set_seed

from optimus_hf import LatentSpace, evaluate_vae
from optimus_hf.latent.seeding import SampledByRow, row_seeds
from optimus_hf.tasks import LabelConditional, Responder, SentenceClassifier

TEXTS = CORPUS[::300]
HOT = {"temperature": 3.0, "max_new_tokens": 8}
CALLS = {
    "sample": lambda space, n, seed: space.sample(n, seed=seed),
    "hot sample": lambda space, n, seed: space.sample(n, seed=seed, prior="standard", **HOT),
    "decode": lambda space, n, seed: space.decode(space.encode(TEXTS[:n]), seed=seed, **HOT),
    "beams": lambda space, n, seed: space.reconstruct(TEXTS[:n], seed=seed, num_beams=2, **HOT),
    "several": lambda space, n, seed: space.reconstruct(TEXTS[:n], seed=seed, num_return_sequences=2, **HOT),
    "config": lambda space, n, seed: space.reconstruct(
        TEXTS[:n], seed=seed, generation_config=GenerationConfig(do_sample=True, **HOT)
    ),
    "vary": lambda space, n, seed: space.vary(TEXTS[0], n, seed=seed, strength=0.6, refine=False),
    "hot vary": lambda space, n, seed: space.vary(TEXTS[0], n, seed=seed, strength=0.6, refine=False, **HOT),
    "labels": lambda space, n, seed: labelled(space).sample(n, label=True, seed=seed, **HOT),
    "transfer": lambda space, n, seed: labelled(space).transfer(TEXTS[:n], True, seed=seed, refine=False, **HOT),
}


def labelled(space):
    return LabelConditional.fit(CORPUS[::50], ["river" in text for text in CORPUS[::50]], space)


def resized(space, batch_size):
    return LatentSpace(space.model, space.processor, batch_size, quiet=True)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_row_depends_on_the_seed_and_its_number_alone(space, call):
    state = torch.get_rng_state()
    many, few = call(resized(space, 64), 9, 0), call(resized(space, 2), 5, np.int64(0))
    assert many[: len(few)] == few and len(set(many)) > 3
    assert many != call(resized(space, 64), 9, 1)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("architecture", ["lstm", "cvae"])
def test_so_it_does_in_a_recurrent_model_and_past_a_block_of_rows(build_any, architecture):
    space = LatentSpace(*build_any(architecture)[:2], quiet=True)
    many = space.sample(140, seed=0, **HOT)
    assert many[:70] == resized(space, 30).sample(70, seed=0, **HOT) and many[:64] != many[64:128]


def test_set_seed_makes_an_unseeded_call_repeatable(space):
    def draw():
        return space.sample(4), space.reconstruct(TEXTS[:4], **HOT)

    set_seed(0)
    first, second = draw(), draw()
    set_seed(0)
    assert draw() == first and all(map(list.__ne__, first, second))


def test_rows_are_drawn_with_their_chances():
    chances = torch.tensor([0.7, 0.0, 0.2, 0.1])
    with SampledByRow(row_seeds(0, 2000)):
        drawn = torch.cat([torch.multinomial(chances.expand(4000, -1), num_samples=1) for _ in range(2)], 1)
    torch.testing.assert_close(drawn.flatten().bincount() / 8000, chances, atol=0.02, rtol=0)
    for first, second in ((drawn[:, 0], drawn[:, 1]), (drawn[::2, 0], drawn[1::2, 0])):  # steps; a latent's two rows
        assert (first == second).float().mean().item() == pytest.approx(chances.square().sum().item(), abs=0.04)


def test_replies_depend_on_the_seed_and_the_contexts_place_alone(space):
    fitted = Responder.fit(TEXTS, TEXTS[::-1], model=space, max_steps=1, disable_tqdm=True, use_cpu=True, bf16=False)
    fitted.model.train()
    state, options = torch.get_rng_state(), {"n": 2, "top_p": 1.0, "candidates": 2, "seed": 0}
    many = Responder(fitted.model, fitted.processor).respond_all(TEXTS[:5], **options)
    assert many[:3] == Responder(fitted.model, fitted.processor, batch_size=1).respond_all(TEXTS[:3], **options)
    assert many != fitted.respond_all(TEXTS[:5], **options | {"seed": 1})
    assert torch.equal(state, torch.get_rng_state()) and fitted.model.training


@pytest.mark.parametrize("settings", [{}, {"learned_size": 8, "wording_tokens": 16}], ids=["plain", "worded"])
def test_eight_threads_give_the_serial_results(build, settings):
    model, processor = build(dropout=0.3, **settings)
    model.train().encoder.eval()
    modes = [part.training for part in model.modules()]

    def work(space, seed):
        return (
            space.encode(TEXTS[seed:]).tolist(),
            space.sample(3, seed=seed, **HOT),
            space.vary(TEXTS[seed], 2, seed=seed, refine=2, max_new_tokens=4),
            space.interpolate(TEXTS[0], TEXTS[seed + 1], 3, seed=seed, refine=False, max_new_tokens=3),
            space.score(TEXTS, torch.ones(space.latent_size)).tolist(),
        )

    shared, interval = LatentSpace(model, processor, quiet=True), sys.getswitchinterval()
    torch.manual_seed(0)
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(8, initializer=torch.set_num_threads, initargs=[1]) as pool:
            running = [pool.submit(work, shared, seed) for seed in range(8)]
            own_draws = [torch.rand(()) for job in running if job.result()]
    finally:
        sys.setswitchinterval(interval)
    assert torch.equal(torch.stack(own_draws), torch.rand(8, generator=torch.Generator().manual_seed(0)))
    assert modes == [part.training for part in model.modules()]
    serial = LatentSpace(model.eval(), processor, quiet=True)
    assert [job.result() for job in running] == [work(serial, seed) for seed in range(8)]


def test_other_callers_leave_a_models_mixed_modes_alone(build, trained):
    model, processor = build()
    classifier = SentenceClassifier.from_pretrained(trained)
    for whole, run in (
        (model, lambda: evaluate_vae(model, processor, TEXTS, samples=1)),
        (classifier.model, lambda: classifier.features(TEXTS)),
    ):
        whole.train().encoder.eval()
        run()
        assert whole.training and not whole.encoder.training
