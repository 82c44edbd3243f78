"""Checking where a command was told to write, before its work."""

import os
from pathlib import Path

from ..saving.folders import check_folder
from ..saving.parts import VAE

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
    check_folder(folder, VAE)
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


def _check_writable(folder: Path) -> None:
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ValueError(f"Nothing can be written under {existing}: it is a file, or read-only. Choose another place.")
