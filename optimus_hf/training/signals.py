"""Holding SIGTERM and Ctrl-C back until a checkpoint is saved."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

_NOTICE = b"\nSaving a checkpoint after this step. Press Ctrl-C again to stop without one.\n"


class HeldSignals:
    def __init__(self) -> None:
        self.received = 0
        self._handlers: dict[int, Any] = {}

    def hold(self) -> None:
        """Only the main thread can. A signal that the process ignores stays ignored."""
        if self._handlers or threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._receive)

    def release(self) -> None:
        """Put the earlier handlers back, and pass on to them a signal that came meanwhile."""
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self.received = self.received, 0
        if number:
            signal.raise_signal(number)

    def _receive(self, number: int, frame: Any) -> None:
        # A repeated SIGTERM is no impatience: Slurm sends one, and the launcher passes on another.
        if number == self.received == signal.SIGINT:
            self.received = 0
            raise KeyboardInterrupt
        if number == signal.SIGINT:
            os.write(2, _NOTICE)  # print could be interrupted inside itself
        self.received = number


def start_sheltered(start: Callable[[int], None] | None, worker: int) -> None:
    """Take a loader's worker out of the process group. A signal to the group would kill it, and the run with it."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    if start is not None:
        start(worker)
