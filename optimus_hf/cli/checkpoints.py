"""The checkpoints in a training run's output folder."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ..training.last_checkpoint import was_being_saved


def find_checkpoints(folder: Path) -> list[Path]:
    """The Trainer's checkpoints. Any other folder named like one is refused, since the Trainer might delete it."""
    found = sorted(path for path in folder.glob("checkpoint-*") if path.is_dir() and any(path.iterdir()))
    for path in found:
        if not re.fullmatch(r"checkpoint-\d+", path.name) or not was_being_saved(path):
            raise ValueError(f"{path} is not from a training run, and could be deleted as an old checkpoint. Move it.")
    return found


def remove_checkpoints(checkpoints: Iterable[Path]) -> None:
    for checkpoint in checkpoints:
        if checkpoint.exists():
            shutil.rmtree(checkpoint)


class ReplaceCheckpoints(TrainerCallback):
    """Removes an earlier run's checkpoints, but only once this run has one of its own."""

    def __init__(self, stale: list[Path]) -> None:
        self.stale = stale

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.should_save:
            remove_checkpoints(path for path in self.stale if path.name != f"checkpoint-{state.global_step}")
        self.stale = []
