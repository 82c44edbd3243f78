import pytest
import torch
from safetensors.torch import load_file
from tiny import CORPUS, SENTENCES
from transformers import Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, DiagonalGaussian, LatentSpace, OptimusForVAE, TextVAEConfig, fit_prior
from optimus_hf.latent.priors import MixturePrior
from optimus_hf.latent.seeding import seeded


def test_samples_follow_the_clusters_and_their_covariances():
    with seeded(1):
        shape = torch.tensor([[1.0, 0.0], [0.9, 0.3]])
        means = torch.cat([torch.randn(3000, 2) @ shape.T + 20, torch.full((1000, 2), -20.0)])
        posterior = DiagonalGaussian(means, torch.full_like(means, 0.25).log())
        draws = MixturePrior.fit(TextVAEConfig(latent_size=2), posterior, 2, seed=0).sample(20_000)
    upper = draws[:, 0] > 0
    assert upper.float().mean() == pytest.approx(0.75, abs=0.01)
    torch.testing.assert_close(draws[upper].T.cov(), shape @ shape.T + 0.25 * torch.eye(2), atol=0.08, rtol=0)
    torch.testing.assert_close(draws[~upper].T.cov(), 0.25 * torch.eye(2), atol=0.04, rtol=0)


def test_training_saves_a_prior_that_sample_uses(trained, space):
    assert load_file(trained / "model.safetensors")["prior.scale_tril"].shape == (10, 32, 32)
    fitted, standard = (space.sample(200, seed=0, prior=prior) for prior in ("fitted", "standard"))
    assert space.sample(200, seed=0) == fitted != standard
    drawn = space._run.draw(0, 200, "standard")
    assert standard == space.decode(drawn)
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((0, 1), abs=0.04)


@pytest.mark.parametrize("count", [1, 3, len(SENTENCES)])
def test_a_prior_can_be_fitted_later_and_reloads(build, tmp_path, count):
    model, processor = build()
    space = LatentSpace(model, processor, quiet=True)
    with pytest.raises(ValueError, match="no fitted prior"):
        space.sample(prior="fitted")
    assert space.sample(3, seed=0) == space.sample(3, seed=0, prior="standard")
    fit_prior(model, processor, SENTENCES[:count])
    assert model.config.prior_components == max(1, count // 8)
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    assert LatentSpace.from_pretrained(tmp_path, device="cpu").sample(5, seed=0) == space.sample(5, seed=0)
    assert len(LatentSpace.from_pretrained(tmp_path, dtype="bfloat16").sample(2, max_new_tokens=2)) == 2


def test_further_training_never_keeps_a_stale_prior(trained, space, make_trainer, tmp_path):
    model = OptimusForVAE.from_pretrained(trained)
    make_trainer(model, space.processor, prior_components=1, save_strategy="steps", save_steps=2).train()
    assert model.config.prior_components == 1
    assert OptimusForVAE.from_pretrained(tmp_path / "run/checkpoint-2").prior is None
    make_trainer(model, space.processor).train(str(tmp_path / "run/checkpoint-2"))
    assert model.prior is None

    model = OptimusForVAE.from_pretrained(trained)
    Trainer(
        model,
        TrainingArguments(str(tmp_path / "stock"), max_steps=1, use_cpu=True, save_strategy="no"),
        data_collator=lambda rows: space.processor(rows, return_tensors="pt"),
        train_dataset=CORPUS,
        callbacks=[BetaScheduleCallback()],
    ).train()
    assert model.prior is None and model.config.prior_components == 0
