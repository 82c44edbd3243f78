"""Writing a model into a new folder, from one of this package's or from a checkpoint of the original code."""

import os
from pathlib import Path
from typing import Any

from .checks import check_flag
from .integrations.sentence_transformer import check_can_export, save_sentence_transformer
from .models.base import check_storage
from .models.loading import load_pretrained
from .models.optimus.configuration_optimus import OptimusConfig
from .models.optimus.convert_original import convert_original
from .saving.destinations import check_model_folder
from .saving.folders import save_model
from .saving.sources import locate
from .training.checkpoints import overwriting

Place = str | os.PathLike[str]


def export_model(
    destination: Place,
    model: Any = None,
    *,
    delta: bool = False,
    quantize: bool = False,
    sentence_transformers: bool = False,
    overwrite: bool = False,
) -> int:
    """Copy a model, whole or as a delta, and return its size in bytes. This is `optimus-hf export`.

    With `sentence_transformers`, it writes the encoder alone, as a folder that gives `embed`'s vectors in that library.
    """
    check_storage(delta, quantize)
    check_flag("sentence_transformers", sentence_transformers)
    if sentence_transformers and delta:
        raise ValueError("sentence-transformers cannot open a delta. Leave out --delta.")
    if destination and Path(destination).expanduser().resolve() == Path(locate(model)).resolve():
        raise ValueError(f"{destination} is the model itself. Choose a new folder for DST.")
    if sentence_transformers and destination:
        check_can_export(folder := Path(destination).expanduser(), overwrite)
        return save_sentence_transformer(folder, *load_pretrained(model, device="cpu"))
    folder = check_model_folder(destination, overwrite)
    parts = load_pretrained(model, device="cpu")
    return save_model(folder, *parts, overwrite=overwriting(folder, locate(model)), delta=delta, quantize=quantize)


def convert_checkpoint(source: Place, destination: Place, *, overwrite: bool = False, **options: str) -> OptimusConfig:
    """Convert an original Optimus `checkpoint-N` folder. This is `optimus-hf convert`, and `options` are its flags."""
    original, folder = Path(source).expanduser(), Path(destination).expanduser()
    if any(folder.glob("pytorch_model.bin")) or folder.resolve() == original.resolve():
        raise ValueError(f"{folder} is part of an original checkpoint. Choose a new folder for DST.")
    check_model_folder(destination, overwrite)
    model, processor = convert_original(original, **options)
    save_model(folder, model, processor, overwrite=overwriting(folder, original))
    return model.config
