"""`BetaScheduleCallback`: β annealing and KL thresholding for any `Trainer`."""

import logging
import math
from dataclasses import asdict, fields
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel, reduce
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState

from ..models.base import set_prior
from ..models.lora import without_peft_wrapper
from .arguments import use_one_gpu
from .drafts import Drafts
from .schedules import LearnedBeta, ObjectiveSettings, scheduled_beta, scheduled_forcing

logger = logging.getLogger(__name__)

_NAMES = [field.name for field in fields(ObjectiveSettings)]


class BetaScheduleCallback(TrainerCallback, ExportableState):
    """Sets the model's KL weight and threshold before each optimiser step. It works with the stock `Trainer` too.

    It also sets teacher forcing, and tells the model's regularisers of each step.
    A model with a wording gets from it the drafts that its editor trains on.

    Args:
        **settings: `beta_schedule`, `beta_max`, `beta_cycles`, `beta_zero_ratio`, `beta_ramp_ratio`, `target_kl`,
            `beta_learning_rate`, `kl_threshold`, `length_weighted_loss`, `sample_posterior`, `teacher_forcing` and
            `final_teacher_forcing`, as in `VAETrainingArguments`. One left out takes the value in the trainer's
            arguments, or else its default.
    """

    def __init__(self, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - _NAMES):
            raise ValueError(f"Unknown setting {unknown[0]!r}. The settings are: {', '.join(_NAMES)}.")
        self._given = settings
        self._settings = ObjectiveSettings(**settings)
        self._settings._check_each_setting()
        if "beta_schedule" in settings:  # otherwise what goes together depends on the trainer's arguments
            self._settings._check_objective()
        self._learned: LearnedBeta | None = None
        self._step_kls: list[Tensor] = []
        self._hook: RemovableHandle | None = None

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Keep the stock `Trainer` from `DataParallel`."""
        use_one_gpu(args)

    def on_train_begin(
        self, args: Any, state: Any, control: Any, model: nn.Module, processing_class: Any = None, **_: Any
    ) -> None:
        """Settle the schedule, and restore a learned β from a checkpoint."""
        inherited = {name: getattr(args, name) for name in _NAMES if hasattr(args, name)}
        if self._given.get("beta_schedule", inherited.get("beta_schedule")) != inherited.get("beta_schedule"):
            for name in ("beta_cycles", "beta_zero_ratio", "beta_ramp_ratio", "target_kl"):
                inherited.pop(name, None)  # they belong to the schedule that was replaced
        self._settings = ObjectiveSettings(**{**inherited, **self._given})
        self._settings._check_objective()
        vae = _unwrapped(model)
        self._check_suits(vae)
        _supply_drafts(vae, processing_class)
        if not state.global_step:
            vae.run_state.clear()
        set_prior(vae, None)  # it describes latents that are about to move
        vae.config.training_run = None  # as does this
        self._stop_listening()
        self._learned = None
        if self._settings.beta_schedule == "learned":
            # Read from the checkpoint's state even without restore_callback_states_from_checkpoint.
            saved = state.stateful_callbacks.get(type(self).__name__, {}).get("learned") if state.global_step else None
            self._learned = LearnedBeta(**saved) if saved else LearnedBeta.start(self._settings)
            self._hook = vae.register_forward_hook(self._record_kl)

    def on_step_begin(self, args: Any, state: Any, control: Any, model: nn.Module, **_: Any) -> None:
        """Write this step's β and the other settings of the loss into the model's configuration."""
        vae = _unwrapped(model)
        settings, config = self._settings, vae.config
        config.beta = (
            self._learned.beta if self._learned else scheduled_beta(settings, state.global_step, state.max_steps)
        )
        config.kl_threshold = settings.kl_threshold
        config.length_weighted_loss = settings.length_weighted_loss
        config.sample_posterior = settings.sample_posterior
        config.teacher_forcing = scheduled_forcing(settings, state.global_step, state.max_steps)
        for regularizer in vae.regularizers:
            regularizer.on_step_begin(vae, state.global_step, state.max_steps, state.num_train_epochs)
        self._step_kls.clear()

    def on_step_end(self, args: Any, state: Any, control: Any, model: nn.Module, **_: Any) -> None:
        """Update a learned β from the step's KL."""
        vae = _unwrapped(model)
        for regularizer in vae.regularizers:
            regularizer.on_step_end(vae)
        if self._learned:
            kls = torch.cat([kl.to(args.device) for kl in self._step_kls])
            total, sentences = reduce(torch.stack([kls.sum(), kls.new_tensor(len(kls))]), "sum").tolist()
            if math.isfinite(total):  # else the gradient scaler has skipped this step
                self._learned.update(total / sentences, self._settings)

    def on_train_end(self, args: Any, state: Any, control: Any, model: nn.Module, **_: Any) -> None:
        """Warn if a learned β missed its target."""
        vae = _unwrapped(model)
        vae.run_state.clear()
        if vae.config._has_wording:
            vae._editing.drafts = None
        self._stop_listening()
        if self._learned and state.is_world_process_zero and (miss := self._learned.miss(self._settings)):
            logger.warning(miss)

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps of this callback."""
        return {"args": self._given, "attributes": {}, "learned": asdict(self._learned) if self._learned else None}

    def _check_suits(self, model: Any) -> None:
        settings, config = self._settings, model.config
        if not model._can_run_free and (
            settings.teacher_forcing < 1 or settings.final_teacher_forcing not in (None, 1)
        ):
            raise ValueError("Only the recurrent models can read their own predictions. Leave teacher forcing at 1.")
        if settings.beta_schedule == "learned" and not config._has_kl:
            raise ValueError("This model has no KL for the learned schedule to steer. Leave beta_schedule out.")

    def _record_kl(self, model: nn.Module, inputs: Any, output: Any) -> None:
        if model.training and getattr(output, "kl", None) is not None:
            self._step_kls.append(output.kl.detach())

    def _forget_last_batch(self) -> None:
        if self._step_kls:
            self._step_kls[-1] = self._step_kls[-1][:0]

    def _stop_listening(self) -> None:
        if self._hook is not None:
            self._hook.remove()
        self._hook = None


def _unwrapped(model: nn.Module) -> Any:
    return without_peft_wrapper(extract_model_from_parallel(model))


def _supply_drafts(model: Any, processor: Any) -> None:
    if not model.config._has_wording:
        return
    if not hasattr(processor, "encoder_tokenizer"):
        raise ValueError("A model with a wording trains on changed sentences. Give the trainer processing_class=.")
    model._editing.drafts = Drafts(processor)
