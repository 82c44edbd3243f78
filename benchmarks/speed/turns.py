"""Contenders run in processes of their own, and take turns so that a slow spell of the machine hits all alike.

Only the standard library is used here, since LangVAE's environment imports it too.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


class Turns:
    """The contender's side: `while turns.next(): work()`. `task` is what the referee asked for."""

    def __init__(self) -> None:
        self._channel = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # whatever a library prints stays out of the channel
        self.task = json.loads(sys.stdin.readline())
        self.synchronize: Callable[[], None] = lambda: None
        self._start: float | None = None

    def next(self) -> bool:
        """End this turn, and wait for another. False when there is none."""
        self.synchronize()
        if self._start is None:
            Path("/proc/self/clear_refs").write_text("5")  # the peak of memory starts anew, now that loading is done
        self.send(None if self._start is None else time.perf_counter() - self._start)
        another = sys.stdin.readline().strip() == "go"
        self._start = time.perf_counter()
        return another

    def finish(self, facts: Mapping[str, Any]) -> None:
        kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        self.send({"peak_gigabytes": int(kilobytes) * 1024 / 1e9, **facts})

    def send(self, message: Any) -> None:
        print(json.dumps(message), file=self._channel)


class Contender:
    """The referee's side. `module` is run by `python`, with `task` on its first line of input."""

    def __init__(self, python: str, module: str, task: Mapping[str, Any]) -> None:
        command = [python, "-m", f"{__package__}.{module}"]
        self.process = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.tell(json.dumps(task))

    def tell(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def hear(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{' '.join(self.process.args)} stopped. Its error is above.")
        return json.loads(line)

    def __enter__(self) -> "Contender":
        return self

    def __exit__(self, *_: Any) -> None:
        self.process.kill()
        self.process.communicate()


def interleave(entries: Mapping[str, tuple[str, str, Mapping[str, Any]]], repeats: int) -> dict[str, dict[str, Any]]:
    """For each entry: its facts, its timed `turns` in seconds, and their median. A first turn warms it up."""
    with ExitStack() as stack:
        contenders = {name: stack.enter_context(Contender(*entry)) for name, entry in entries.items()}
        for contender in contenders.values():
            contender.hear()  # it has loaded its model
        seconds: dict[str, list[float]] = {name: [] for name in entries}
        for _ in range(1 + repeats):
            for name, contender in contenders.items():
                contender.tell("go")
                seconds[name].append(contender.hear())
        results = {}
        for name, contender in contenders.items():
            contender.tell("stop")
            timed = seconds[name][1:]
            results[name] = {**contender.hear(), "turns": timed, "seconds": statistics.median(timed)}
    return results
