"""A posterior, a prior, a regulariser and a subclass of the user's own."""

import json
import math
from dataclasses import dataclass

import pytest
import torch
from tiny import SENTENCES, assert_same_weights
from torch.distributions import Normal, kl_divergence

from examples.von_mises_fisher import VonMisesFisher
from optimus_hf import (
    DiagonalGaussian,
    LatentSpace,
    LstmVAE,
    Posterior,
    Prior,
    Regularizer,
    TextVAE,
    evaluate_vae,
    register,
)

WORDED = {"learned_size": 8, "wording_tokens": 16}


@register("shifted")
class Shifted(Prior):
    def __init__(self, config):
        super().__init__(config)
        self.centre = torch.nn.Parameter(torch.full((self.size,), 2.0))

    def sample(self, n, generator=None):
        return self.centre + torch.randn(n, self.size, generator=generator)

    def log_prob(self, latents):
        return Normal(self.centre, 1).log_prob(latents).sum(1)


@register("pull")
class Pull(Regularizer):
    log_name = "pull"

    def penalty(self, model, posterior, encoder_inputs):
        return posterior.mean.square().sum(1)

    def weight(self, model):
        return model.config.latent_options["weight"]


def test_the_examples_posterior_has_the_closed_forms_of_three_dimensions():
    kappa = torch.tensor(4.0, dtype=torch.float64, requires_grad=True)
    posterior = VonMisesFisher(torch.eye(3, dtype=torch.float64)[[0] * 4000], kappa.expand(4000, 1))
    cosine, log_normaliser = 1 / math.tanh(4) - 1 / 4, math.log(math.sinh(4) / 4)
    assert posterior.kl()[0].item() == pytest.approx(4 * cosine - log_normaliser, abs=1e-4)
    z = posterior.sample(torch.Generator().manual_seed(0))
    torch.testing.assert_close(z.norm(dim=1), torch.ones(4000, dtype=torch.float64))
    assert z.mean(0).tolist() == pytest.approx([cosine, 0, 0], abs=0.03)
    assert posterior.log_prob(z).mean().item() == pytest.approx(posterior.kl()[0].item(), abs=0.06)
    assert torch.autograd.grad(z[:, 0].mean(), kappa)[0].item() == pytest.approx(1 / 16 - math.sinh(4) ** -2, rel=0.1)


@pytest.mark.parametrize(("architecture", "settings"), [("lstm", {}), ("optimus", WORDED)], ids=["lstm", "worded"])
def test_a_posterior_trains_is_reported_by_its_own_kl_and_reloads(
    build_any, make_trainer, tmp_path, architecture, settings
):
    model, processor, _ = build_any(architecture, posterior="vmf", decode_length=4, **settings)
    trainer = make_trainer(model, processor, prior_components=1)
    trainer.train()
    trainer.save_model(tmp_path)
    space = LatentSpace.from_pretrained(tmp_path)
    assert_same_weights(space.model, model)
    posterior = space.posterior(SENTENCES)
    assert isinstance(posterior.learned, VonMisesFisher) and posterior.sample().shape == (47, space.latent_size)
    report = evaluate_vae(space.model, processor, SENTENCES, samples=2)
    assert report["kl"] == pytest.approx(posterior.kl().sum(1).mean().item(), rel=1e-4)
    assert report["kl"] == pytest.approx(trainer.state.log_history[-2]["kl"], rel=0.2)
    assert 0 < report["mutual_information"] <= math.log(47) and report["nll"] < report["negative_elbo"] + 1
    torch.testing.assert_close(space._run.draw(0, 5, "standard").norm(dim=1), torch.ones(5))


def test_another_prior_gives_the_kl_and_the_samples_and_learns(build_any, make_trainer, tmp_path):
    model, processor, _ = build_any("lstm", prior="shifted", decode_length=2)
    space, texts = LatentSpace(model, processor, quiet=True), SENTENCES * 10
    posterior = space.posterior(texts)
    exact = kl_divergence(Normal(posterior.mean, (posterior.logvar / 2).exp()), Normal(2.0, 1.0)).sum(1).mean().item()
    torch.manual_seed(0)
    assert model(**processor(texts, return_tensors="pt")).kl.mean().item() == pytest.approx(exact, rel=0.06)
    assert evaluate_vae(model, processor, texts, samples=1)["kl"] == pytest.approx(exact, rel=0.06)
    assert space._run.draw(0, 200).mean().item() == pytest.approx(2, abs=0.1)
    make_trainer(model, processor, beta_schedule="constant").train()
    space.save_pretrained(tmp_path)
    assert (LatentSpace.from_pretrained(tmp_path).model.standard_prior.centre < 2).all()


def test_a_regulariser_joins_the_loss_and_the_logs(build_any, make_trainer):
    model, processor, _ = build_any("lstm", regularizers=["pull"], latent_options={"weight": 3.0})
    batch = processor(SENTENCES, return_tensors="pt")
    output = model.train()(**batch)
    torch.testing.assert_close(output.loss, (output.nll + output.kl + 3 * output.posterior.mean.square().sum(1)).mean())
    assert model.eval()(**batch).penalties is None
    trainer = make_trainer(model, processor)
    trainer.train()
    assert {"pull", "nll", "kl", "beta"} <= trainer.state.log_history[0].keys()


@pytest.mark.parametrize("setting", [{"posterior": "lost"}, {"prior": "lost"}, {"regularizers": ["lost"]}], ids=str)
def test_a_folder_that_needs_an_unregistered_class_is_refused_by_name(build_any, tmp_path, setting):
    LatentSpace(*build_any("lstm")[:2]).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | setting))
    with pytest.raises(ValueError, match="'lost', which is not registered"):
        LatentSpace.from_pretrained(tmp_path)


@register("zeroed")
class Zeroed(Regularizer):
    def __init__(self, config):
        super().__init__(config)
        self.layer = torch.nn.Linear(2, 2)
        torch.nn.init.zeros_(self.layer.weight)


@pytest.mark.parametrize("architecture", ["optimus", "lstm"])
def test_a_part_keeps_the_first_weights_that_it_gave_itself(build_any, architecture):
    assert not build_any(architecture, regularizers=["zeroed"])[0].regularizers[-1].layer.weight.any()


@register("permuted")
class Permuted(Prior):
    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("order", torch.randperm(self.size))
        self.register_buffer("scale", torch.full((self.size,), 2.0), persistent=False)
        self.centre = torch.randn(self.size)
        self.base = Normal(torch.zeros(self.size), torch.ones(self.size))

    def log_prob(self, latents):
        return (self.base.log_prob((latents[:, self.order] - self.centre) / self.scale) - self.scale.log()).sum(1)


@pytest.mark.parametrize(("architecture", "delta"), [("lstm", False), ("optimus", False), ("optimus", True)])
def test_a_prior_keeps_tensors_of_every_kind(build_any, tmp_path, architecture, delta):
    model = build_any(architecture, prior="permuted")[0]
    model.save_pretrained(tmp_path, delta=delta)
    z = torch.full((1, model.config.latent_size), 0.9, requires_grad=True)
    expected = Normal(model.standard_prior.centre, 2).log_prob(z).sum(1)
    for each in (model, type(model).from_pretrained(tmp_path)):
        torch.testing.assert_close(each.log_prior(z), expected)
        assert each.log_prior(z).requires_grad
        assert each.standard_prior.order.tolist() == model.standard_prior.order.tolist()


@register("whole-batch")
class WholeBatch(Regularizer):
    def penalty(self, model, posterior, encoder_inputs):
        return 0 * posterior.mean.sum() + 7


def test_a_penalty_may_be_one_number_and_settings_may_be_tuples(build_any, make_trainer, tmp_path):
    for checkpoint in (None, str(tmp_path / "run/checkpoint-2")):
        model, processor, _ = build_any("lstm", regularizers=("whole-batch",), latent_options={"sizes": {1: (2, 3)}})
        trainer = make_trainer(model, processor, save_strategy="steps", save_steps=2)
        trainer.train(checkpoint)
        assert trainer.state.log_history[-2]["penalty"] == 7
    with pytest.raises(ValueError, match="JSON values"):
        build_any("lstm", latent_options={"scale": torch.ones(1)})


def test_a_name_belongs_to_one_class():
    for name in ("Other", "DiagonalGaussian"):
        with pytest.raises(ValueError, match="already"):
            register("gaussian")(dataclass(type(name, (Posterior,), {})))
    assert Posterior.named("gaussian") is DiagonalGaussian


def test_a_subclasss_folder_never_opens_as_the_plain_class(build_any, tmp_path):
    class Mine(LstmVAE):
        pass

    processor = build_any("lstm")[1]
    LatentSpace(Mine.from_processor(processor), processor).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="holds a Mine"):
        LatentSpace.from_pretrained(tmp_path)
    assert isinstance(Mine.from_pretrained(tmp_path), Mine) and issubclass(Mine, TextVAE)


@pytest.mark.parametrize(("architecture", "settings"), [("lstm", {}), ("optimus", {}), ("optimus", WORDED)], ids=str)
def test_forward_returns_its_posterior_and_latents_and_score_has_their_gradient(build_any, architecture, settings):
    model, processor, _ = build_any(architecture, **settings)
    space, batch = LatentSpace(model, processor, batch_size=2), processor(SENTENCES[:3], return_tensors="pt")
    output = model(**batch)
    assert output.latents.shape == output.posterior.mean.shape == (3, space.latent_size)
    torch.testing.assert_close(output.posterior.kl().sum(1), output.kl)
    torch.testing.assert_close(model(**batch, latents=output.latents).nll, output.nll)
    for z in (space.encode(SENTENCES[:3]), space.encode(SENTENCES[0])):
        z[..., :8] += 0.5
        weights = torch.tensor([1.0, -2.0, 3.0])
        (wanted,) = torch.autograd.grad(-model(**batch, latents=z.requires_grad_()).nll @ weights, z)
        scores = space.score(SENTENCES[:3], z, gradients=True)
        (scores @ weights).backward()
        torch.testing.assert_close(
            (scores.detach(), z.grad), (space.score(SENTENCES[:3], z), wanted), atol=1e-4, rtol=1e-3
        )
        assert wanted.any() and all(weights.grad is None for weights in model.parameters())
