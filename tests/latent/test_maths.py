import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from optimus_hf import DiagonalGaussian, interpolate


@pytest.mark.parametrize("seed", range(5))
def test_kl_matches_the_closed_form(seed):
    mean, logvar = 2 * torch.randn(2, 6, 5, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    expected = kl_divergence(Normal(mean, (logvar / 2).exp()), Normal(0.0, 1.0))
    torch.testing.assert_close(DiagonalGaussian(mean, logvar).kl(), expected)


def test_samples_have_the_posterior_moments():
    posterior = DiagonalGaussian(torch.full((40_000, 1), 3.0), torch.full((40_000, 1), math.log(4)))
    draws = posterior.sample(torch.Generator().manual_seed(0))
    assert draws.mean().item() == pytest.approx(3, abs=0.04)
    assert draws.std().item() == pytest.approx(2, abs=0.04)


@pytest.fixture
def vae_loss(build_any):
    """The training loss of sentences of 5 and 4 tokens, or more of 4, whose posteriors have these KLs."""

    def vae_loss(nll, kl, **objective):
        model = build_any("lstm", **objective)[0].train()
        model.kl = lambda posterior: kl
        labels = torch.tensor([[1] * 5] + [[1] * 4 + [-100]] * (len(nll) - 1))
        return model.vae_output(nll, labels, DiagonalGaussian(kl, kl), kl, {}).loss

    return vae_loss


def test_loss_by_hand(vae_loss):
    nll, kl = torch.tensor([10.0, 20.0]), torch.tensor([[0.25, 2.0], [1.0, 0.5]])
    assert vae_loss(nll, kl, beta=2) == (10 + 4.5 + 20 + 3) / 2
    assert vae_loss(nll, kl, beta=2, kl_threshold=0.5) == (10 + 4 + 20 + 2) / 2
    assert vae_loss(nll, kl, beta=2, length_weighted_loss=True) == (2 + 4.5 + 5 + 3) / 2


def test_threshold_has_the_gradient_of_the_papers_hinge(vae_loss):
    kl = torch.rand(6, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    ours = torch.autograd.grad(vae_loss(torch.zeros(6), kl, kl_threshold=0.5), kl)
    torch.testing.assert_close(ours, torch.autograd.grad(kl.clamp_min(0.5).sum(1).mean(), kl))


def test_linear_path_from_arrays():
    assert interpolate(np.array([0, 4]), [4.0, 0.0], steps=3).tolist() == [[0, 4], [2, 2], [4, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_spherical_path_turns_and_grows_evenly(seed):
    start, end = torch.randn(2, 16, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    path = interpolate(start, end, steps=6, method="spherical")
    assert torch.equal(path[0], start) and torch.equal(path[-1], end)
    turns = torch.cosine_similarity(path[:-1], path[1:]).acos()
    torch.testing.assert_close(turns, (torch.cosine_similarity(start, end, dim=0).acos() / 5).expand(5))
    torch.testing.assert_close(path.norm(dim=1), torch.linspace(start.norm(), end.norm(), 6, dtype=torch.float64))


@pytest.mark.parametrize("scale", [1.0, 3.0, -1.0, 0.0])
def test_spherical_path_without_a_plane_is_the_line(scale):
    start = torch.tensor([1.0, -2.0, 0.5])
    torch.testing.assert_close(interpolate(start, scale * start, 5, "spherical"), interpolate(start, scale * start, 5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.0], [1.0], 1), "steps must be a whole number of at least 2"),
        (([0.0], [1.0], 2.5), "steps"),
        (([0.0], [1.0], 3, "cubic"), "linear, spherical"),
        (([0.0], [1.0, 2.0]), "shape"),
        (([0.0], [math.nan]), "NaN"),
        (("A dog.", "A cat."), "encode them first"),
    ],
)
def test_bad_paths_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        interpolate(*arguments)
