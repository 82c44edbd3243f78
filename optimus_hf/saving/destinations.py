"""Checking where a result is to be written, before the work that makes it."""

import os
from pathlib import Path

from .folders import check_folder
from .parts import VAE

# What saving a model writes, or would leave stale beside the new files.
_MODEL_FILES = (
    *("config.json", "generation_config.json", "processor_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("trainer_state.json", "training_args.json", "encoder_tokenizer", "*.safetensors", "checkpoint-[0-9]*"),
)


def check_model_folder(place: str | os.PathLike[str], overwrite: bool, alternative: str = "") -> Path:
    if not place:
        raise ValueError("The name of the output folder is empty. Name a folder to save the model in.")
    folder = Path(place).expanduser()
    check_folder(folder, VAE)
    _check_writable(folder)
    found = [path.name for pattern in _MODEL_FILES for path in sorted(folder.glob(pattern))]
    if found and not overwrite:
        raise ValueError(
            f"{folder} already holds a model's files, such as {found[0]}. "
            f"Choose another folder{alternative}, or pass --overwrite to replace them."
        )
    return folder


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


def _check_writable(folder: Path) -> None:
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ValueError(f"Nothing can be written under {existing}: it is a file, or read-only. Choose another place.")
