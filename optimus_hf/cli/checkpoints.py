"""The checkpoints in a training run's output folder."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ..saving.folders import Overwrite
from ..training.last_checkpoint import was_being_saved


def find_checkpoints(folder: Path) -> list[Path]:
    """The Trainer's checkpoints. Any other folder named like one is refused, since the Trainer might delete it."""
    found = sorted(path for path in folder.glob("checkpoint-*") if path.is_dir() and any(path.iterdir()))
    for path in found:
        if not _is_checkpoint(path):
            raise ValueError(f"{path} is not from a training run, and could be deleted as an old checkpoint. Move it.")
    return found


def overwriting(folder: Path, source: str | Path) -> Overwrite | None:
    """What goes with the model in `folder` when one read from `source` replaces it: never the source's run."""
    source = Path(source).resolve()
    if source == folder.resolve():
        return None
    checkpoints = list(filter(_is_checkpoint, folder.glob("checkpoint-*")))
    return Overwrite([] if any(source.is_relative_to(path.resolve()) for path in checkpoints) else checkpoints)


def _is_checkpoint(path: Path) -> bool:
    return bool(re.fullmatch(r"checkpoint-\d+", path.name)) and was_being_saved(path)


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
