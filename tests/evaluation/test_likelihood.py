import math

import pytest
import torch
from torch.distributions import Normal

from optimus_hf import DiagonalGaussian, LatentSpace, evaluate_vae
from optimus_hf.evaluation.estimates import mean_of, perplexity_of
from optimus_hf.evaluation.usage import ActiveUnits, pointwise_information


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize(("latent_size", "points"), [(1, 801), (2, 71)])
def test_importance_sampling_converges_to_the_integral(build, latent_size, points):
    model, processor = build(latent_size=latent_size, pooling="mean", initializer_range=0.08)
    space, text = LatentSpace(model, processor, 512, quiet=True), "A dog sleeps in the garden."
    axis = torch.linspace(-7, 7, points)
    grid = torch.cartesian_prod(*[axis] * latent_size).view(-1, latent_size)
    log_cell = latent_size * math.log(14 / (points - 1))
    scores, posterior = space.score(text, grid).double(), space.posterior(text)
    true_nll = -(scores + Normal(0, 1).log_prob(grid).sum(1) + log_cell).logsumexp(0).item()
    weights = (Normal(posterior.mean, (posterior.logvar / 2).exp()).log_prob(grid).sum(1) + log_cell).exp()
    true_elbo = -(weights * scores).sum().item() + posterior.kl().sum().item()
    assert true_elbo > true_nll + 0.3  # or there would be nothing to converge to

    # Copies of one sentence are independent repeats of its estimate.
    one, ten, many = (
        evaluate_vae(model, processor, [text] * copies, samples=samples, batch_size=512)
        for copies, samples in ((1000, 1), (200, 10), (4, 4000))
    )
    assert one["nll"] == pytest.approx(true_elbo, abs=3 * one["nll_stderr"])
    assert one["nll"] > ten["nll"] > many["nll"]
    assert many["nll"] == pytest.approx(true_nll, abs=0.05)
    assert many["negative_elbo"] == pytest.approx(true_elbo, abs=0.05)


def information(mean, logvar):
    return pointwise_information(DiagonalGaussian(mean, torch.as_tensor(logvar).expand_as(mean)), generator()).mean()


def test_identical_posteriors_carry_no_information():
    assert information(torch.full((300, 4), 7.0), -3.0) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("logvar", [-4.0, -80.0])
def test_separate_posteriors_reach_the_ceiling(logvar):
    assert information(50 * torch.randn(300, 4, generator=generator(1)), logvar) == pytest.approx(math.log(300))


def test_k_clusters_carry_ln_k():
    assert information(100 * torch.arange(5.0).repeat(60)[:, None], 0.0) == pytest.approx(math.log(5))


@pytest.mark.parametrize("variance", [0.25, 1.0, 4.0])
def test_a_gaussian_channel_carries_its_capacity(variance):
    mean = torch.randn(4000, 2, generator=generator(1))
    assert information(mean, math.log(variance)) == pytest.approx(math.log(1 + 1 / variance), abs=0.05)


def test_information_with_unequal_variances_matches_the_direct_formula():
    mean, logvar = torch.randn(2, 100, 3, generator=generator(1), dtype=torch.float64)
    z = mean + (logvar / 2).exp() * torch.randn(100, 3, generator=generator(), dtype=torch.float64)
    densities = Normal(mean, (logvar / 2).exp()).log_prob(z[:, None]).sum(-1)
    expected = densities.diagonal() - densities.logsumexp(1) + math.log(100)
    torch.testing.assert_close(pointwise_information(DiagonalGaussian(mean, logvar), generator()), expected)


def test_active_units_use_the_sample_variance():
    means = torch.tensor([[5.0, 0.0, 0.0, 9.0], [5.0, 0.14, 0.15, -9.0]])  # variances 0, 0.0098, 0.01125, 162
    assert ActiveUnits(4).add(means[:1]).add(means[1:]).count() == 2


def test_standard_errors_match_the_spread_of_repeats():
    units = torch.randint(3, 30, (400, 200), generator=generator()).double()
    nats = units * (3 + torch.randn(400, 200, generator=generator(1)))
    for estimate in (lambda n, u: mean_of("x", n), lambda n, u: perplexity_of("x", n, u)):
        values, errors = torch.tensor([list(estimate(*pair).values()) for pair in zip(nats, units, strict=True)]).T
        assert errors.mean().item() == pytest.approx(values.std().item(), rel=0.1)
