import math
from itertools import pairwise

import pytest

from optimus_hf import BetaScheduleCallback, VAETrainingArguments
from optimus_hf.training.schedules import LearnedBeta, ObjectiveSettings, scheduled_beta


def betas(steps, **settings):
    return [scheduled_beta(ObjectiveSettings(beta_max=2.0, **settings), step, steps) for step in range(steps)]


def test_constant():
    assert betas(3, beta_schedule="constant") == [2, 2, 2]


def test_linear():
    assert betas(8, beta_schedule="linear") == [0, 0.5, 1, 1.5, 2, 2, 2, 2]


def test_sigmoid_matches_sentence_vae():
    expected = [2 / (1 + math.exp(-0.0025 * (step - 2500))) for step in range(5000)]
    assert betas(10_000, beta_schedule="sigmoid") == pytest.approx(expected + [2] * 5000)


def test_exponential():
    expected = [2 * (math.exp(5 * min(1, step / 10)) - 1) / (math.exp(5) - 1) for step in range(20)]
    assert betas(20, beta_schedule="exponential") == pytest.approx(expected)


@pytest.mark.parametrize("cycles", [1, 3, 10])
def test_cyclical_is_half_zero_then_a_quarter_rising(cycles):
    assert betas(16 * cycles, beta_cycles=cycles) == ([0] * 9 + [0.5, 1, 1.5] + [2] * 4) * cycles


def test_cycles_need_not_divide_the_run():
    values = betas(1000, beta_cycles=7)
    assert sum(before > after for before, after in pairwise(values)) == 6
    assert values[-1] == 2


def test_learned_beta_by_hand():
    settings = ObjectiveSettings(beta_schedule="learned", target_kl=10.0)
    learned = LearnedBeta(0.5)
    learned.update(20.0, settings)
    assert learned.beta == pytest.approx(0.5 * math.exp(0.01))
    learned.update(0.0, settings)
    assert learned.beta == pytest.approx(0.5 * math.exp(0.01 + 0.0098))


@pytest.mark.parametrize(("kl", "bound"), [(1e30, 1.0), (0.0, 1e-4)])
def test_learned_beta_stays_in_bounds(kl, bound):
    settings = ObjectiveSettings(beta_schedule="learned", target_kl=10.0)
    learned = LearnedBeta.start(settings)
    for _ in range(1000):
        learned.update(kl, settings)
    assert learned.beta == pytest.approx(bound)


@pytest.mark.parametrize("owner", [BetaScheduleCallback, VAETrainingArguments])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beta_schedule": "cosine"}, "constant, linear, sigmoid, exponential, cyclical, learned"),
        ({"beta_max": -1}, "beta_max"),
        ({"kl_threshold": math.nan}, "kl_threshold"),
        ({"beta_cycles": 0}, "beta_cycles"),
        ({"beta_schedule": "cyclical", "beta_zero_ratio": 0.9}, "more than 1"),
        ({"beta_schedule": "learned"}, "needs target_kl"),
        ({"beta_schedule": "linear", "target_kl": 5}, "no effect"),
        ({"beta_schedule": "linear", "beta_cycles": 2}, "no effect"),
    ],
)
def test_bad_settings_are_refused(owner, settings, message):
    with pytest.raises(ValueError, match=message):
        owner(**settings)
