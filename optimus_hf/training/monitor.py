"""Watching a run: a few reconstructions as it goes, and a warning if the decoder ignores the latent."""

import logging
import sys
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import TrainerCallback

from ..evaluation.collapse import MIN_GAIN, describe_collapse, latent_gains
from ..evaluation.usage import ActiveUnits
from ..models.inputs import Inputs
from ..space.runner import Runner

logger = logging.getLogger(__name__)

PROBE_SENTENCES = 48
_CHECKS = 10  # in a run, but no closer and no further apart than:
_MIN_INTERVAL, _MAX_INTERVAL = 50, 500
_PATIENCE = 1000  # steps


class LatentMonitor(TrainerCallback):
    """Checks `sentences` at intervals and when the run ends. It draws on no random state but its own.

    A new decoder has not yet learned to read z, which is no collapse. So the warning waits until the model has lost
    what it had learned, or has had half of the run, or 1,000 steps.
    """

    def __init__(self) -> None:
        self.sentences = Inputs([])
        self.gain: float | None = None
        self._best_gain = 0.0
        self._warned = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.gain, self._best_gain, self._warned = None, 0.0, False

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        step = state.global_step
        if step < state.max_steps and step % min(max(state.max_steps // _CHECKS, _MIN_INTERVAL), _MAX_INTERVAL) == 0:
            due = self._best_gain >= 2 * MIN_GAIN or step >= min(state.max_steps / 2, _PATIENCE)
            self._check(args, state, step, model, processing_class, may_warn=due and not self._warned)

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        self._check(args, state, kept_step(args, state), model, processing_class, may_warn=True)

    def _check(self, args: Any, state: Any, step: int, model: Any, processor: Any, may_warn: bool) -> None:
        if not self.sentences or not state.is_world_process_zero:
            return
        run = Runner(model, processor)
        posterior = run.posterior(self.sentences).learned
        gains = latent_gains(run, self.sentences, posterior, torch.Generator().manual_seed(args.seed))
        if not gains.isfinite().all():  # the trainer reports divergence
            return
        self.gain = gains.mean().item()
        self._best_gain = max(self._best_gain, self.gain)
        if shown := self.sentences.take(range(min(args.show_reconstructions, len(self.sentences)))):
            blank = run.blank(posterior.mean[: len(shown)])  # a wording would hide all progress
            pairs = zip(shown.texts, run.decode_near(shown, blank), strict=True)
            heading = f"Step {step:,}: the latent gains {self.gain:.1f} nats a sentence."
            heading += " Without the wording:" * model.config._has_wording
            lines = "\n".join([heading, *(f"  {text!r} -> {decoded!r}" for text, decoded in pairs)])
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # a letter that it lacks must not end the run
            tqdm.write(lines.encode(encoding, "backslashreplace").decode(encoding))
        if self.gain >= MIN_GAIN:
            self._warned = False
        elif may_warn:
            self._warned = True
            kl = model.kl(posterior, torch.Generator().manual_seed(args.seed)).sum(1).mean().item()
            active = ActiveUnits(model.config.learned_size).add(posterior.mean).count()
            logger.warning(f"Step {step:,}: {describe_collapse(self.gain, kl, active, model.config)}")


def kept_step(args: Any, state: Any) -> int:
    """The step whose weights the model has once training has ended."""
    return state.best_global_step if args.load_best_model_at_end and state.best_model_checkpoint else state.global_step
