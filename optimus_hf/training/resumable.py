"""The part of `VAETrainer` that writes checkpoints, and stops and resumes without changing the result."""

import logging
import signal
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.trainer_utils import has_length

from ..models.lora import lora_layers, merge_lora
from ..saving.parts import STATE_NAME
from .batching import BatchingTrainer
from .last_checkpoint import last_whole_checkpoint
from .resuming import check_resumable, load_adapters, load_momentum, load_schedule, save_run_files
from .signals import HeldSignals

logger = logging.getLogger(__name__)


class ResumableTrainer(BatchingTrainer):
    control: Any

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint is True:
            resume_from_checkpoint = last_whole_checkpoint(self.args)
            if resume_from_checkpoint is None:
                raise ValueError(f"{self.args.output_dir} has no whole checkpoint. Leave out resume_from_checkpoint.")
        self._signals, self._saved_step = HeldSignals(), -1
        try:
            return super().train(resume_from_checkpoint, *args, **kwargs)
        finally:
            self._signals.release()

    def _run_epoch(self, **kwargs: Any) -> None:
        if self.state.global_step >= self.state.max_steps:  # resumed at its end: the stock loop would take a step more
            self.control.should_training_stop = True
            return
        resumed = kwargs["resume_from_checkpoint"] is not None and kwargs["epoch"] == kwargs["epochs_trained"]
        if resumed and hasattr(loader := kwargs["train_dataloader"], "set_epoch"):
            # Once the loader skips batches on several processes, its sampler lies too deep for set_epoch to reach.
            loader.set_epoch(kwargs["epoch"])
        if not (resumed and self._reads_text) or has_length(self.train_dataset):
            return super()._run_epoch(**kwargs)
        self.data_collator.skipped = kwargs["steps_trained_in_current_epoch"]
        try:
            return super()._run_epoch(**kwargs)
        finally:
            self.data_collator.skipped = 0

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        if self.args.save_strategy != "no":
            self._signals.hold()
        return super().training_step(*args, **kwargs)

    def _maybe_log_save_evaluate(self, loss: Any, norm: Any, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        super()._maybe_log_save_evaluate(loss, norm, model, trial, *args, **kwargs)
        number = self._signals.received
        if self.args.world_size > 1 and self.args.save_strategy != "no":  # all must stop at the same step
            number = int(self.accelerator.gather(torch.tensor([number], device=self.args.device)).max())
        if not number:
            return
        if self._saved_step != self.state.global_step:
            self._save_checkpoint(model, trial)
            self.control = self.callback_handler.on_save(self.args, self.state, self.control)
        if self.args.should_save:
            logger.warning(f"Stopped by {signal.Signals(number).name}, after saving {self._checkpoint(trial)}.")
        self.accelerator.wait_for_everyone()
        self._signals.received = number
        self._signals.release()

    def _checkpoint(self, trial: Any) -> Path:
        return Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}")

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        if self.args.should_save:  # written last, this file marks the checkpoint as whole
            (self._checkpoint(trial) / STATE_NAME).unlink(missing_ok=True)
        super()._save_checkpoint(model, trial)
        self._saved_step = self.state.global_step

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()  # or the checkpoint could be marked before every process has written

    def _check_weights(self, gathered: dict[str, Tensor] | None = None) -> None:
        """A sharded model's own weights can be read only by all processes together, and one alone saves."""
        if not all(weights.isfinite().all() for weights in (gathered or dict(self.model.named_parameters())).values()):
            raise FloatingPointError(self._diverged("weights"))

    def _diverged(self, what: str) -> str:
        return (
            f"Training diverged: the {what} stopped being finite by step {self.state.global_step}. "
            "Lower learning_rate and new_weights_learning_rate, or turn off fp16."
        )

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Tensor] | None = None) -> None:
        self._check_weights(state_dict)
        super()._save(output_dir, state_dict)
        if self.args.should_save:
            save_run_files(Path(output_dir or self.args.output_dir), self.model, self.args, self._data_record)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        check_resumable(Path(resume_from_checkpoint), self.model, self.processing_class, self.args, self._data_record)
        try:
            super()._load_from_checkpoint(resume_from_checkpoint, model)
        except (RuntimeError, SafetensorError) as error:
            raise ValueError(
                f"The weights in {resume_from_checkpoint} are damaged, or belong to other backbones. "
                f"Resume with the first run's backbones, or from an earlier checkpoint. ({str(error)[:300]})"
            ) from error
        load_schedule(Path(resume_from_checkpoint), self.model)
        load_adapters(Path(resume_from_checkpoint), self.model)
        load_momentum(Path(resume_from_checkpoint), self.model)

    def _load_best_model(self) -> None:
        for backbone in self.model._backbones().values():
            merge_lora(backbone)
        super()._load_best_model()

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        expected = (*self.model.all_tied_weights_keys, *(f"{name}." for name in lora_layers(self.model)))
        for keys in (load_result.missing_keys, load_result.unexpected_keys):
            if strays := [key for key in keys if not key.startswith(expected)]:
                raise ValueError(
                    f"The checkpoint and the model differ in {len(strays)} weights, such as {strays[0]}. "
                    "Build the model as the first run did, or load it from the checkpoint."
                )
