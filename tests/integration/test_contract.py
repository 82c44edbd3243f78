"""What every architecture promises."""

import ast
import json

import pytest
import torch
from tiny import assert_same_weights
from transformers import AutoModel, AutoProcessor

from optimus_hf import LatentSpace, evaluate_vae
from optimus_hf.data.collator import all_inputs, all_texts

CURES = [{}, {"bn_gamma": 0.6}, {"contrastive": "ceae"}, {"contrastive": "samples"}]
every_cure = pytest.mark.parametrize("cure", CURES, ids=["plain", "bn", "ceae", "samples"])


@pytest.fixture(params=["optimus", "lstm", "cvae"])
def architecture(request):
    return request.param


def some(data):
    return all_texts(data)[::7][:6]


def test_padding_changes_no_code_and_no_score(build_any, architecture):
    model, processor, data = build_any(architecture)
    batch = processor(some(data), return_tensors="pt")
    assert not batch["attention_mask"].all()
    posterior = model.encode(**batch)
    output = model(**batch, latents=posterior.mean)
    assert posterior.mean.shape == posterior.logvar.shape == (6, 8)
    torch.testing.assert_close(output.loss, (output.nll + posterior.kl().sum(1)).mean())
    for row, text in enumerate(some(data)):
        alone = processor(text, return_tensors="pt")
        torch.testing.assert_close(model.encode(**alone).mean[0], posterior.mean[row])
        torch.testing.assert_close(model(**alone, latents=posterior.mean[row]).nll[0], output.nll[row])


def test_the_loss_is_that_of_the_logits_and_depends_on_the_latent(build_any, architecture):
    model, processor, data = build_any(architecture)
    batch, z = dict(processor(some(data), return_tensors="pt")), torch.randn(6, 8)
    nll = model(**batch, latents=z).nll
    assert not torch.isclose(nll, model(**batch, latents=-z).nll).any()
    labels = batch.pop("labels")
    logits = model(**batch, latents=z).logits
    expected = torch.nn.functional.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:], reduction="none")
    torch.testing.assert_close(nll, expected.sum(1))


@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True}])
def test_the_cache_gives_what_rereading_the_prefix_does(build_any, architecture, options):
    model, _, _ = build_any(architecture)
    z, written = 3 * torch.randn(4, 8), []
    options = {**options, "min_new_tokens": 6, "max_new_tokens": 9, "no_repeat_ngram_size": 2}
    options |= {"condition_ids": [0, 1, 2, 3]} if architecture == "cvae" else {}
    for use_cache in (True, False):
        torch.manual_seed(1)
        written.append(model.generate(latents=z, use_cache=use_cache, **options).tolist())
    assert written[0] == written[1]
    assert len(set(map(tuple, written[0]))) > 1


@every_cure
def test_a_trained_model_reloads_whole(build_any, make_trainer, architecture, cure, tmp_path, capsys):
    model, processor, data = build_any(architecture, **cure)
    before = {name: weights.clone() for name, weights in model.named_parameters()}
    trainer = make_trainer(model, processor, data, prior_components=2, beta_schedule="constant")
    trainer.train()
    assert [name for name, weights in model.named_parameters() if weights.equal(before[name])] == []
    trainer.save_model(tmp_path / "saved")
    assert_same_weights(AutoModel.from_pretrained(tmp_path / "saved"), model)
    assert type(AutoProcessor.from_pretrained(tmp_path / "saved")) is type(processor)
    spaces = LatentSpace(model, processor, quiet=True), LatentSpace.from_pretrained(tmp_path / "saved", device="cpu")
    torch.testing.assert_close(*(space.encode(some(data)) for space in spaces))
    assert spaces[0].sample(3, seed=0, max_new_tokens=5) == spaces[1].sample(3, seed=0, max_new_tokens=5)
    snippet = (tmp_path / "saved/README.md").read_text("utf-8").split("```python")[1].split("```")[0]
    if not cure:  # the card's example opens this model, and prints five of its sentences
        capsys.readouterr()
        exec(snippet, names := {})
        assert_same_weights(names["space"].model, model)
        assert len(ast.literal_eval(capsys.readouterr().out)) == 5


@pytest.mark.parametrize("cure", CURES[::2], ids=["plain", "ceae"])
def test_resuming_is_exact(build_any, make_trainer, architecture, cure, tmp_path):
    settings = {"max_steps": 6, "save_strategy": "steps", "save_steps": 3}
    settings |= {"encoder_tuning": "lora"} if architecture == "optimus" else {"final_teacher_forcing": 0.0}
    cure = cure and cure | {"contrastive_weight": 1.0, "ceae_momentum": 0.5}
    whole, resumed = (make_trainer(*build_any(architecture, **cure), **settings) for _ in range(2))
    torch.manual_seed(0)
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "run/checkpoint-3"))
    assert_same_weights(whole.model, resumed.model)


@every_cure
def test_it_trains_under_bfloat16(build_any, make_trainer, architecture, cure):
    forcing = {} if architecture == "optimus" else {"teacher_forcing": 0.5}
    losses = []
    for bf16 in (False, True):
        model, processor, data = build_any(architecture, **cure)
        before = {name: weights.clone() for name, weights in model.named_parameters()}
        losses.append(make_trainer(model, processor, data, bf16=bf16, **forcing).train().training_loss)
        assert [name for name, weights in model.named_parameters() if weights.equal(before[name])] == []
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


@pytest.mark.parametrize("cure", CURES[::2], ids=["plain", "ceae"])
def test_the_trainer_and_the_report_agree(build_any, make_trainer, architecture, cure):
    model, processor, data = build_any(architecture, decode_length=4, **cure)
    inputs = all_inputs(data, processor)
    report = evaluate_vae(model, processor, inputs.texts, samples=1, seed=42, condition=inputs.conditions)
    json.dumps(report, allow_nan=False)
    metrics = make_trainer(model, processor, data).evaluate(data)
    assert metrics["eval_loss"] == pytest.approx(report["reconstruction" if cure else "negative_elbo"])
    if cure:
        assert report["kl"] is report["nll"] is report["mutual_information"] is None and "eval_kl" not in metrics
        assert {"kl", "nll"} <= set(report["left_out"]["figures"]) and "no posterior" in report["left_out"]["reason"]
    else:
        assert report["negative_elbo"] == pytest.approx(report["reconstruction"] + report["kl"])
        assert "left_out" not in report
