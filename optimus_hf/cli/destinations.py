"""Writing where a command was told to, without destroying anything there."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError

from ..models.card import write_card
from ..models.sources import DELTA_NAME, remove_other_weights
from ..tasks.label_files import LABEL_FILES

logger = logging.getLogger(__name__)

# What saving a model writes, beside its weights.
_MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "trainer_state.json",
    "training_args.json",
    "encoder_tokenizer",
)


def check_model_folder(folder: Path, overwrite: bool, alternative: str = "") -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Pass a folder to save the model in.")
    _check_writable(folder)
    patterns = *_MODEL_FILES, "*.safetensors", "checkpoint-[0-9]*"  # these would be left stale beside the new files
    found = [path.name for pattern in patterns for path in sorted(folder.glob(pattern))]
    if found and not overwrite:
        raise ValueError(
            f"{folder} already holds a model's files, such as {found[0]}. "
            f"Choose another folder{alternative}, or pass --overwrite to replace them."
        )


def check_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists, and is not an empty folder. Choose another name.")
    _check_writable(folder)


def check_output_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Pass the name of a file.")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")
    _check_writable(path.parent)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are written, so that a full disk breaks no model."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".saving-", dir=folder) as scratch:
        try:
            yield Path(scratch)
        except (OSError, SafetensorError) as error:
            raise OSError(f"The model could not be saved in {folder}: {error}. Check the free space.") from error
        files = [path.relative_to(scratch) for path in Path(scratch).rglob("*") if path.is_file()]
        for file in files:
            (folder / file).parent.mkdir(exist_ok=True)
            (scratch / file).replace(folder / file)
        if files:  # under torchrun, only one process writes
            remove_other_weights(folder, delta=Path(DELTA_NAME) in files)
            if stale := [folder / name for name in LABEL_FILES if Path(name) not in files and (folder / name).exists()]:
                logger.warning(f"The labels in {folder} went with the replaced model. `condition` learns them again.")
                for path in stale:
                    path.unlink()


def save_model_folder(folder: Path, model: Any, processor: Any, **storage: bool) -> int:
    """Save a model, its processor and its card. Returns the bytes of the first two."""
    with staged(folder) as staging:
        model.save_pretrained(staging, **storage)
        processor.save_pretrained(staging)
        size = sum(path.stat().st_size for path in staging.rglob("*") if path.is_file())
    write_card(folder, model.config, str(folder))
    return size


def _check_writable(folder: Path) -> None:
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ValueError(f"Nothing can be written under {existing}: it is a file, or read-only. Choose another place.")
