import pytest
import torch
from tiny import CORPUS

from optimus_hf import OptimusForVAE, evaluate_vae, fit_prior

HELD_OUT = CORPUS[::41]


def warnings_in(caplog):
    found = [record.getMessage() for record in caplog.records if "Posterior collapse" in record.getMessage()]
    caplog.clear()
    return found


@pytest.fixture
def run(build, make_trainer):
    def run(model=None, **settings):
        new, processor = build(pooling="mean", dropout=0.0, logvar_offset=-2.0, latent_size=32)
        settings = {"max_steps": 200, "per_device_train_batch_size": 16, "learning_rate": 4e-3, **settings}
        trainer = make_trainer(model or new, processor, CORPUS, logging_steps=100, **settings)
        return trainer.train().metrics, trainer.model, processor

    return run


def test_a_run_made_to_collapse(run, caplog):
    metrics, model, processor = run(beta_schedule="constant", beta_max=20.0)
    halfway, at_the_end = warnings_in(caplog)
    assert halfway.startswith("Step 100:") and at_the_end.startswith("Step 200:") and metrics["collapsed"]
    assert all(words in at_the_end for words in ("KL is", "of 32 units active", "lower beta_max", "kl_threshold"))
    assert evaluate_vae(model, processor, HELD_OUT, samples=1)["collapsed"] and warnings_in(caplog)


def test_a_healthy_run(run, caplog, capsys):
    metrics, model, processor = run(beta_max=0.1, show_reconstructions=2)
    assert not metrics["collapsed"] and not evaluate_vae(model, processor, HELD_OUT, samples=1)["collapsed"]
    assert not warnings_in(caplog)
    assert capsys.readouterr().out.count("' -> ") == 2 * 4  # at steps 50, 100, 150 and 200


@pytest.mark.slow
def test_a_model_that_loses_its_latent_is_caught_before_halfway(run, trained, caplog):
    model = OptimusForVAE.from_pretrained(trained)
    run(model, beta_schedule="linear", beta_zero_ratio=0.1, beta_ramp_ratio=0.0, beta_max=50.0, max_steps=500)
    assert int(warnings_in(caplog)[0].split()[1].rstrip(":")) < 250


def test_batch_norm_hides_a_collapse_from_kl_and_active_units(build, run, caplog):
    model, processor = build(pooling="mean", dropout=0.0, mean_norm="batch")
    for injection in (model.to_memory.linear, model.to_embedding):
        torch.nn.init.zeros_(injection.weight).requires_grad_(False)
    assert run(model, max_steps=80)[0]["collapsed"] and warnings_in(caplog)
    report = evaluate_vae(model, processor, HELD_OUT, samples=1)
    assert report["kl"] > 2 and report["active_units"] == 8 and report["mutual_information"] > 1
    assert report["collapsed"] and report["latent_gain"] == pytest.approx(0, abs=1e-4)
    assert "no sign of health" in warnings_in(caplog)[0]


@pytest.mark.parametrize("sentences", [sorted(HELD_OUT[:5] * 40), HELD_OUT[:1] * 9, HELD_OUT[:2]])
def test_repeated_or_few_sentences_are_no_collapse(space, sentences):
    assert not evaluate_vae(space.model, space.processor, sentences, samples=1)["collapsed"]


def test_sentences_that_differ_only_in_case_or_spacing_are_no_collapse(space):
    text = HELD_OUT[0]
    sentences = [text, text.replace(".", " ."), text[0].lower() + text[1:]]
    assert not evaluate_vae(space.model, space.processor, sentences, samples=1)["collapsed"]


def test_text_unknown_to_the_encoder_is_named_as_the_cause(space, caplog):
    assert evaluate_vae(space.model, space.processor, ["zq", "xw", "qq", "jj"], samples=1)["collapsed"]
    assert "encoder's tokenizer" in warnings_in(caplog)[0]


def test_a_model_trained_without_noise_is_judged_and_sampled_without_it(trained, space, caplog):
    model = OptimusForVAE.from_pretrained(trained, sample_posterior=False)
    model.config.logvar_offset += 12  # noise that would drown the mean
    assert not evaluate_vae(model, space.processor, HELD_OUT, samples=1)["collapsed"]
    assert "trained without noise" in caplog.text
    fit_prior(model, space.processor, HELD_OUT, components=1)
    [scale] = model.prior.scale_tril
    torch.testing.assert_close(scale @ scale.T, space.encode(HELD_OUT).T.cov(correction=0), atol=1e-3, rtol=0)
