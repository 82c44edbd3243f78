"""What must give the CPU's results on an accelerator. pretend_session.py and test_gpu.py each supply a `device`."""

import pytest
import torch
from tiny import CORPUS, SENTENCES
from transformers import TrainerState

from optimus_hf import BetaScheduleCallback, LatentSpace, evaluate_vae, fit_prior
from optimus_hf.models.recurrent.layers import LSTM
from optimus_hf.tasks import LabelConditional, SentenceClassifier

DESIGNS = {
    "plain": ("optimus", {}),
    "wording": ("optimus", {"learned_size": 8, "wording_tokens": 16}),
    "xlnet": ("optimus", {"encoder": "xlnet", "decoder": "llama", "bn_gamma": 0.6}),
    "lstm": ("lstm", {}),
    "ceae": ("lstm", {"contrastive": "ceae", "ceae_noise": 0.5}),
    "cvae": ("cvae", {}),
}
TEXTS, WORDS = SENTENCES[:4], ["balk", "plumping", "tamped", "bolks"]
CLOSE = {"atol": 2e-3, "rtol": 1e-3}


@pytest.fixture
def spaces(build_any, device):
    def spaces(design):
        architecture, settings = DESIGNS[design]
        here, there = (LatentSpace(*build_any(architecture, decode_length=6, **settings)[:2], quiet=True) for _ in "ab")
        there.model.to(device)
        return here, there, WORDS if design == "cvae" else TEXTS

    return spaces


@pytest.mark.parametrize("design", DESIGNS)
def test_the_space_and_its_prior(spaces, design):
    here, there, texts = spaces(design)
    latents = here.encode(texts)
    torch.testing.assert_close(there.encode(texts), latents, **CLOSE)
    torch.testing.assert_close(there.embed(texts), here.embed(texts), **CLOSE)
    torch.testing.assert_close(there.score(texts, latents), here.score(texts, latents), **CLOSE)
    moved = latents + here.direction(texts[0], texts[1])
    for options in ({}, {"num_beams": 2}, {"top_k": 1}):
        assert there.decode(moved, **options) == here.decode(moved, **options)
    batch = here.processor(texts, return_tensors="pt")
    assert here.model.generate(**batch).tolist() == there.model.generate(**batch.to(there.model.device)).tolist()
    for space in (here, there):
        fit_prior(space.model, space.processor, WORDS * 8 if design == "cvae" else SENTENCES, components=1)
    assert there.sample(3, seed=0) == here.sample(3, seed=0)
    reports = [evaluate_vae(space.model, space.processor, texts, samples=2) for space in (here, there)]
    assert reports[1]["reconstruction"] == pytest.approx(reports[0]["reconstruction"], rel=1e-3)


def test_refinement_paths_and_tasks(space, trained, device):
    there, texts = LatentSpace.from_pretrained(trained, device=device), [CORPUS[0], "The dog sings a pilot."]
    assert space.reconstruct(texts)[1] != texts[1]
    torch.testing.assert_close(there.encode(texts, refine=2), space.encode(texts, refine=2), atol=0.05, rtol=0)
    assert there.vary(CORPUS[0], 2, seed=0) == space.vary(CORPUS[0], 2, seed=0)
    assert there.interpolate(CORPUS[0], CORPUS[-1], 3) == space.interpolate(CORPUS[0], CORPUS[-1], 3)
    latents = space.encode(texts).requires_grad_()
    slopes = [torch.autograd.grad(each.score(texts, latents, gradients=True).sum(), latents) for each in (space, there)]
    torch.testing.assert_close(*slopes, **CLOSE)
    labels = ["ab"[row % 2] for row in range(len(SENTENCES))]
    classifiers = [SentenceClassifier.from_pretrained(trained, device=each) for each in ("cpu", device)]
    assert classifiers[0].fit(SENTENCES, labels).predict(TEXTS) == classifiers[1].fit(SENTENCES, labels).predict(TEXTS)
    tasks = [LabelConditional.fit(SENTENCES, labels, each) for each in (space, there)]
    assert tasks[0].transfer(TEXTS, "a", refine=False) == tasks[1].transfer(TEXTS, "a", refine=False)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_training_step_reaches_every_weight(spaces, design):
    _, there, texts = spaces(design)
    model, callback = there.model.train(), BetaScheduleCallback(beta_schedule="constant", kl_threshold=0.0)
    state = TrainerState(max_steps=2, num_train_epochs=1)
    hook = {"args": None, "state": state, "control": None, "model": model, "processing_class": there.processor}
    callback.on_train_begin(**hook)
    callback.on_step_begin(**hook)
    model(**there.processor(texts, return_tensors="pt").to(model.device)).loss.backward()
    callback.on_step_end(**hook)
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_an_lstm_stays_out_of_a_bfloat16_autocast(device):
    layer, inputs = LSTM(4, 4).to(device), torch.randn(3, 2, 4).bfloat16().to(device)
    with torch.autocast(device.type, torch.bfloat16):
        states = layer(inputs)[0]
    assert states.dtype == torch.float32 and states.equal(layer(inputs.float())[0])


def test_the_device_refuses_to_mix(device):
    with pytest.raises(RuntimeError, match="devices"):
        torch.ones(2, device=device) + torch.ones(2)
