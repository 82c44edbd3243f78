"""Which of a run's files go to the Hub. They are named one by one, since the folder may hold the user's own."""

import json
import shutil
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers.integrations import rewrite_logs
from transformers.utils import CONFIG_NAME, GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

from .local_paths import without_local_paths
from .parts import ARGUMENTS_NAME, DELTA_NAME, LORA_STATE_NAME, MOMENTUM_NAME, STATE_NAME

_RESUMING_FILES = (
    *(STATE_NAME, LORA_STATE_NAME, MOMENTUM_NAME, "optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state.pth"),
    *("pytorch_model_fsdp.bin", "optimizer.bin"),
)


def copy_model(source: Path, destination: Path, processor: Any) -> None:
    """The model that the trainer has just saved in `source`, with its processor and the run's settings."""
    _copy([CONFIG_NAME, GENERATION_CONFIG_NAME, ARGUMENTS_NAME, *_weight_files(source)], source, destination)
    if processor is not None:  # saved again, since only it knows which files are its own
        processor.save_pretrained(destination)


def copy_checkpoint(source: Path, destination: Path, processor: Any, processes: int) -> None:
    copy_model(source, destination, processor)
    _copy([*_RESUMING_FILES, *(f"rng_state_{rank}.pth" for rank in range(processes))], source, destination)


def write_logs(destination: Path, state: Any, tensorboard: bool) -> None:
    """The run's logs. TensorBoard's own files hold paths and the host's name, so its curves are written anew."""
    if not state.log_history:
        return
    state.save_to_json(str(destination / STATE_NAME))
    if not tensorboard:
        return
    library = import_module("torch.utils.tensorboard" if find_spec("tensorboard") else "tensorboardX")
    with library.SummaryWriter(str(destination / "runs")) as writer:
        for entry in without_local_paths(state.log_history):
            step = entry.pop("step")
            for name, value in rewrite_logs(entry).items():
                if isinstance(value, int | float):
                    writer.add_scalar(name, value, step)
    [events] = (destination / "runs").iterdir()
    events.rename(events.with_name("events.out.tfevents.0"))


def _weight_files(folder: Path) -> list[str]:
    if (folder / CONFIG_NAME).is_file() and json.loads((folder / CONFIG_NAME).read_bytes()).get("delta"):
        return [DELTA_NAME]
    if (folder / SAFE_WEIGHTS_NAME).is_file() or not (index := folder / SAFE_WEIGHTS_INDEX_NAME).is_file():
        return [SAFE_WEIGHTS_NAME]
    return [index.name, *set(json.loads(index.read_bytes())["weight_map"].values())]


def _copy(names: Iterable[str], source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for name in names:
        if (source / name).is_file():
            shutil.copyfile(source / name, destination / name)
