"""BN-VAE, the contrastive autoencoder, and its variant."""

import math
import sys

import pytest
import torch
from tiny import SENTENCES

from optimus_hf import LatentSpace, plot_posterior_means, plot_training
from optimus_hf.latent.contrastive import ceae_shares, entropy_loss, first_noise, info_nce
from optimus_hf.plots.posterior_means import true_means


@pytest.mark.parametrize("architecture", ["optimus", "lstm", "cvae"])
@pytest.mark.parametrize(("settings", "bound"), [({"bn_gamma": 0.6}, 5.76), ({"bn_target_kl": 3.0}, 3.0)])
def test_a_bn_vae_meets_its_bound_when_the_variance_is_the_priors(build_any, architecture, settings, bound):
    model, processor, data = build_any(architecture, latent_size=32, **settings)
    for name, weights in model.named_parameters():
        if name.startswith("posterior_head") and name.endswith("weight"):
            mean, logvar = weights.data.chunk(2)
            mean.mul_(1000)  # far above batch norm's epsilon
            logvar.zero_()
    batch = processor(SENTENCES if architecture != "cvae" else [row["text"] for row in data], return_tensors="pt")
    assert model.train()(**batch).kl.mean().item() == pytest.approx(bound, rel=1e-3)
    for name, weights in model.named_parameters():
        if name.endswith("shift"):
            weights.data.fill_(0.5)
    assert model(**batch).kl.mean().item() == pytest.approx(bound + 32 * 0.5**2 / 2, rel=1e-3)


def test_the_shift_can_be_fixed_and_plain_batch_norm_has_none(build_any):
    for settings in ({"bn_gamma": 0.6, "bn_learned_shift": False}, {"mean_norm": "batch"}):
        assert build_any("lstm", **settings)[0].posterior_head.shift is None


def test_contrastive_terms_match_their_formulas():
    a, b = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    for i in range(5):
        others = sum(math.exp(a[i] @ a[j]) for j in range(5) if j != i)
        assert entropy_loss(a, b)[i].item() == pytest.approx(-math.log(math.exp(a[i] @ b[i]) / others))
        assert info_nce(a, b)[i].item() == pytest.approx(-math.log(math.exp(a[i] @ b[i]) / (b @ a[i]).exp().sum()))


def test_the_ceae_schedule():
    assert first_noise([78] * 100_000, 32) == pytest.approx(((5 * 100_000 * 78 * 77 / 2) ** (1 / 16) - 1) ** -0.5)
    assert [ceae_shares(step, 100, 1) for step in (9, 10, 79, 80)] == [
        (1, 0),
        (0.5, 0.5),
        (1 / 8, 7 / 8),
        (0, 1 - 1 / 9),
    ]
    assert ceae_shares(5, 100, 20) == (0.5, 0.5)  # a long run counts epochs, as the paper does
    assert ceae_shares(10, 100, sys.maxsize) == (0.5, 0.5)  # what Trainer reports for a stream


@pytest.mark.parametrize("architecture", ["optimus", "lstm"])
def test_the_positive_is_the_code_under_averaged_weights(build_any, architecture):
    settings = {"contrastive": "ceae", "contrastive_weight": 0.5, "ceae_momentum": 0.75, "dropout": 0.0}
    (model, processor, _), (average, _, _) = (build_any(architecture, **settings) for _ in range(2))
    batch = processor(SENTENCES[:8], return_tensors="pt")
    model.train()(**batch)
    for own, other in zip(model.parameters(), average.parameters(), strict=True):
        change = 0.1 * torch.randn_like(own)
        own.data += change
        other.data += 0.25 * change
    model.regularizers[-1].on_step_end(model)
    model.config.contrastive_share = 0.4
    output = model(**batch)
    assert model.posterior_head.norm.num_batches_tracked == 2  # the momentum encoder's passes do not count
    expected = entropy_loss(model.encode(**batch).mean, average.train().encode(**batch).mean)
    torch.testing.assert_close(output.contrastive, expected, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(output.loss, (output.nll + 0.4 * 0.5 * output.contrastive).mean())
    assert output.kl is None


def test_a_ceae_run_lowers_its_noise_and_moves_its_momentum_encoder(build_any, make_trainer):
    model, processor, data = build_any("lstm", contrastive="ceae", ceae_momentum=0.5)
    seen = []

    def note(model, *_):
        if model.training:
            seen.append((model.config.latent_noise, model.run_state["encoder.embedding.weight"].norm().item()))

    model.register_forward_hook(note)
    trainer = make_trainer(model, processor, data, max_steps=10)
    trainer.train()
    start = first_noise([count - 2 for count in processor.count_tokens(data)], 8)
    noises, sums = zip(*seen, strict=True)
    assert noises == pytest.approx([start / stage for stage in range(1, 9)] + [0, 0])
    assert len(set(sums)) == 10 and not model.run_state
    labels = [axis.get_ylabel().split()[0] for axis in plot_training(trainer.state.log_history).axes]
    assert labels == ["reconstruction", "contrastive"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bn_gamma": 0.6, "bn_target_kl": 3}, "Give one"),
        ({"bn_gamma": 0}, "bn_gamma must be above 0"),
        ({"bn_gamma": 0.6, "mean_norm": "layer"}, "batch norm"),
        ({"bn_gamma": 0.6, "contrastive": "ceae"}, "variance 1"),
        ({"contrastive_weight": 1.0}, "no effect"),
        ({"ceae_noise": 1.0}, "no effect"),
        ({"use_latent": False, "bn_gamma": 0.6}, "no latent"),
        ({"bn_gama": 0.6}, "Unknown setting 'bn_gama'"),
    ],
)
def test_settings_that_clash_are_refused(build_any, settings, message):
    with pytest.raises(ValueError, match=message):
        build_any("lstm", **settings)


@pytest.mark.parametrize(
    ("architecture", "design", "settings", "message"),
    [
        ("lstm", {"contrastive": "ceae"}, {"beta_schedule": "learned", "target_kl": 3}, "no KL"),
        ("lstm", {}, {"decoder_tuning": "lora"}, "pretrained backbones"),
        ("lstm", {}, {"save_delta": True}, "no delta"),
        ("optimus", {}, {"final_teacher_forcing": 0.5}, "Only the recurrent"),
    ],
)
def test_runs_that_do_not_suit_the_model_are_refused(build_any, make_trainer, architecture, design, settings, message):
    with pytest.raises(ValueError, match=message):
        make_trainer(*build_any(architecture, **design), **settings).train()


def test_the_true_posterior_mean_of_a_gaussian_likelihood(build_any, monkeypatch):
    model, processor, _ = build_any("lstm", latent_size=1)
    # With x ~ N(z, 1) and z ~ N(0, 1), the posterior's mean is x / 2.
    monkeypatch.setattr(LatentSpace, "score", lambda self, text, z: -((z[:, 0] - float(text)) ** 2) / 2)
    space, texts = LatentSpace(model, processor), ["-3", "0", "1.5"]
    torch.testing.assert_close(true_means(space, texts), torch.tensor([-1.5, 0, 0.75]))
    points = plot_posterior_means(model, processor, texts).axes[0].collections[0].get_offsets()
    assert points[:, 0].tolist() == pytest.approx([-1.5, 0, 0.75], abs=1e-5)
    assert points[:, 1].tolist() == pytest.approx(space.encode(texts)[:, 0].tolist())
    with pytest.raises(ValueError, match="latent_size 1"):
        plot_posterior_means(*build_any("lstm")[:2], texts)


def test_a_ceaes_noise_has_its_deviation_in_training_only(build_any, caplog):
    model, processor, _ = build_any("lstm", contrastive="ceae")
    model.config.latent_noise, read = 0.7, []
    model.to_cell.register_forward_pre_hook(lambda _, args: read.append(args[0]))
    batch = processor(SENTENCES * 10, return_tensors="pt")
    for training, deviation in ((False, 0), (True, 0.7)):
        model.train(training)(**batch)
        assert (read[-1] - model.encode(**batch).mean).std().item() == pytest.approx(deviation, abs=0.03)
    assert "without a BetaScheduleCallback" in caplog.text


def test_contrasting_samples_adds_its_term_and_can_be_switched_on_later(build_any, tmp_path):
    plain, processor, _ = build_any("lstm", logvar_offset=-30.0)  # so that a sample is the mean
    plain.save_pretrained(tmp_path)
    model, batch = type(plain).from_pretrained(tmp_path, contrastive="samples"), processor(SENTENCES, "pt")
    output, mean = model.train()(**batch), model.encode(**batch).mean
    torch.testing.assert_close(output.contrastive, info_nce(mean, mean))
    torch.testing.assert_close(output.loss, (output.nll + output.kl + output.contrastive).mean())
    with pytest.raises(ValueError, match="do not fit"):  # batch norm's statistics are missing
        type(plain).from_pretrained(tmp_path, bn_gamma=0.6)
