"""The KL weight β, and teacher forcing, as functions of the step."""

import math
from dataclasses import dataclass, field
from typing import Any

from ..checks import check_choice, check_flag, check_integer, check_number, check_positive

SCHEDULES = ("constant", "linear", "sigmoid", "exponential", "cyclical", "learned")
LEARNED_BETA_MIN = 1e-4

_SIGMOID_STEEPNESS = 12.5  # Sentence-VAE's k = 0.0025 over its 5,000-step rise
_EXPONENTIAL_RATE = 5.0
_KL_SMOOTHING = 0.99
_FAR_FROM_TARGET = 0.25


def setting(default: Any, description: str, **metadata: Any) -> Any:
    """A dataclass field that is also a command-line flag."""
    return field(default=default, metadata={"help": description, **metadata})


@dataclass
class ObjectiveSettings:
    """The settings that `VAETrainingArguments` and `BetaScheduleCallback` share."""

    beta_schedule: str = setting("cyclical", "How the KL weight beta changes during the run.", choices=SCHEDULES)
    beta_max: float = setting(1.0, "The highest value of beta.")
    beta_cycles: int = setting(1, "How many times the cyclical schedule repeats.")
    beta_zero_ratio: float | None = setting(
        None, "The share of the run, or of each cycle, with beta at 0. Default: 0.5 if cyclical, else 0."
    )
    beta_ramp_ratio: float | None = setting(
        None, "The share of the run, or of each cycle, over which beta rises. Default: 0.25 if cyclical, else 0.5."
    )
    target_kl: float | None = setting(None, "The KL that the learned schedule steers to, in nats per sentence.")
    beta_learning_rate: float = setting(0.01, "The step size of the learned schedule, in log beta.")
    kl_threshold: float = setting(0.0, "Free bits: a latent dimension whose KL is at most this costs nothing.")
    length_weighted_loss: bool = setting(
        False, "Divide each sentence's reconstruction loss, not its KL, by its length."
    )
    sample_posterior: bool = setting(True, "Decode a sample of the posterior in training. If false, decode its mean.")
    teacher_forcing: float = setting(
        1.0, "The chance that a recurrent decoder reads a batch's true tokens, and not its own predictions."
    )
    final_teacher_forcing: float | None = setting(
        None, "That chance at the last step, reached in a straight line. Default: it does not change."
    )

    def _check_objective(self) -> None:
        self._check_each_setting()
        zero, ramp = self._stages()
        if zero + ramp > 1 + 1e-9:
            raise ValueError(
                f"beta_zero_ratio ({zero}) and beta_ramp_ratio ({ramp}) add up to more than 1, so beta would never "
                "reach beta_max. Lower one of them."
            )
        if self.beta_schedule == "learned":
            if self.target_kl is None:
                raise ValueError("The learned schedule needs target_kl, in nats per sentence.")
            check_positive("target_kl", self.target_kl)
            check_number("With the learned schedule, beta_max", self.beta_max, LEARNED_BETA_MIN)
        elif self.target_kl is not None:
            raise ValueError("target_kl has no effect unless beta_schedule is 'learned'. Set both or neither.")
        if self.beta_cycles > 1 and self.beta_schedule != "cyclical":
            raise ValueError("beta_cycles has no effect unless beta_schedule is 'cyclical'. Set both or neither.")

    def _check_each_setting(self) -> None:
        check_choice("beta_schedule", self.beta_schedule, SCHEDULES)
        check_number("beta_max", self.beta_max, 0)
        check_integer("beta_cycles", self.beta_cycles)
        check_positive("beta_learning_rate", self.beta_learning_rate)
        check_number("kl_threshold", self.kl_threshold, 0)
        check_flag("length_weighted_loss", self.length_weighted_loss)
        check_flag("sample_posterior", self.sample_posterior)
        check_number("teacher_forcing", self.teacher_forcing, 0, 1)
        if self.final_teacher_forcing is not None:
            check_number("final_teacher_forcing", self.final_teacher_forcing, 0, 1)
        zero, ramp = self._stages()
        check_number("beta_zero_ratio", zero, 0, 1)
        check_number("beta_ramp_ratio", ramp, 0, 1)

    def _stages(self) -> tuple[float, float]:
        zero, ramp = (0.5, 0.25) if self.beta_schedule == "cyclical" else (0.0, 0.5)
        return (
            zero if self.beta_zero_ratio is None else self.beta_zero_ratio,
            ramp if self.beta_ramp_ratio is None else self.beta_ramp_ratio,
        )


def scheduled_beta(settings: ObjectiveSettings, step: int, total_steps: int) -> float:
    """β at optimiser step `step`, counted from 0, for every schedule but the learned one.

    A run, or each cycle of it, holds β at 0, raises it, then holds it at `beta_max`. The rise is straight unless the
    schedule is sigmoid or exponential.
    """
    if settings.beta_schedule == "constant":
        return float(settings.beta_max)
    zero, ramp = settings._stages()
    progress = step * settings.beta_cycles % total_steps / total_steps
    if progress < zero:
        return 0.0
    if progress >= zero + ramp:
        return float(settings.beta_max)
    rise = (progress - zero) / ramp
    if settings.beta_schedule == "sigmoid":
        rise = 1 / (1 + math.exp(-_SIGMOID_STEEPNESS * (rise - 0.5)))
    elif settings.beta_schedule == "exponential":
        rise = math.expm1(_EXPONENTIAL_RATE * rise) / math.expm1(_EXPONENTIAL_RATE)
    return settings.beta_max * rise


def scheduled_forcing(settings: ObjectiveSettings, step: int, total_steps: int) -> float:
    first, last = settings.teacher_forcing, settings.final_teacher_forcing
    progress = step / max(1, total_steps - 1)
    return float(first) if last is None else (1 - progress) * first + progress * last


@dataclass
class LearnedBeta:
    """β as a Lagrange multiplier: it rises while the smoothed KL is above its target, and falls while it is below."""

    beta: float
    smoothed_kl: float | None = None

    @classmethod
    def start(cls, settings: ObjectiveSettings) -> "LearnedBeta":
        """Halfway between the bounds on a log scale, so that either is equally far away."""
        return cls(math.sqrt(LEARNED_BETA_MIN * settings.beta_max))

    def update(self, kl: float, settings: ObjectiveSettings) -> None:
        assert settings.target_kl is not None
        previous = kl if self.smoothed_kl is None else self.smoothed_kl
        self.smoothed_kl = _KL_SMOOTHING * previous + (1 - _KL_SMOOTHING) * kl
        excess = (self.smoothed_kl - settings.target_kl) / settings.target_kl
        log_beta = min(math.log(self.beta) + settings.beta_learning_rate * excess, math.log(settings.beta_max))
        self.beta = min(max(math.exp(log_beta), LEARNED_BETA_MIN), settings.beta_max)

    def miss(self, settings: ObjectiveSettings) -> str | None:
        """What to tell the user, if the KL is far from its target."""
        kl, target = self.smoothed_kl, settings.target_kl
        if kl is None or target is None or abs(kl - target) <= _FAR_FROM_TARGET * target:
            return None
        at_ceiling = math.isclose(self.beta, settings.beta_max) and kl > target
        remedy = "Raise beta_max, which held it back." if at_ceiling else "Train for longer, or choose a nearer target."
        return f"The learned beta ended at {self.beta:.3g} with a KL of {kl:.3g}, and target_kl is {target:g}. {remedy}"
