"""Holding SIGTERM and Ctrl-C back until a checkpoint is saved."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather
from transformers import TrainerCallback

logger = logging.getLogger(__name__)

_NOTICE = b"\nSaving a checkpoint after this step. Press Ctrl-C again to stop without one.\n"


class StopOnSignal(TrainerCallback):
    """It goes last among the callbacks, so that the others hear of the checkpoint. Call `release` after the run."""

    def __init__(self) -> None:
        self._received, self._asked = 0, False
        self._handlers: dict[int, Any] = {}

    def on_step_begin(self, args: Any, *_: Any, **__: Any) -> None:
        """Only the main thread can hold a signal. One that the process ignores stays ignored."""
        if args.save_strategy != "no" and not self._handlers and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._agreed(args):
            # With save_strategy="best", an evaluation cancels the save. That may happen once.
            control.should_evaluate &= not (self._asked and args.save_strategy == "best")
            control.should_save = self._asked = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_save |= bool(self._agreed(args))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if number := self._agreed(args):
            if args.should_save:
                checkpoint = os.path.join(args.output_dir, f"checkpoint-{state.global_step}")
                logger.warning(f"Stopped by {signal.Signals(number).name}, after saving {checkpoint}.")
            PartialState().wait_for_everyone()
            self._received = number
            self.release()

    def release(self) -> None:
        """Put the earlier handlers back, and pass on to them a signal that came meanwhile."""
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self._received, self._asked = self._received, 0, False
        if number:
            signal.raise_signal(number)

    def _agreed(self, args: Any) -> int:
        """The signal that any process has had, since all must stop at the same step."""
        if args.world_size == 1 or args.save_strategy == "no":
            return self._received
        return int(gather(torch.tensor([self._received], device=args.device)).max())

    def _receive(self, number: int, frame: Any) -> None:
        # A repeated SIGTERM is no impatience: Slurm sends one, and the launcher passes on another.
        if number == self._received == signal.SIGINT:
            self._received = 0
            raise KeyboardInterrupt
        if number == signal.SIGINT:
            os.write(2, _NOTICE)  # print could be interrupted inside itself
        self._received = number


def start_sheltered(start: Callable[[int], None] | None, worker: int) -> None:
    """Take a loader's worker out of the process group. A signal to the group would kill it, and the run with it."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    if start is not None:
        start(worker)
