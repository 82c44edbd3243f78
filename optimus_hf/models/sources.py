"""Finding a model's configuration in a folder or on the Hub, with a plain message when it is not there."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


def read_model_type(source: str | os.PathLike[str], **options: Any) -> str | None:
    """The `model_type` in the `config.json` of a folder or Hub repository. Other options are ignored."""
    path = Path(source, options.get("subfolder") or "")
    if path.is_file():
        raise ValueError(f"{path} is a file, not a model. Pass the folder that holds config.json and the weights.")
    if path.is_dir() and not (path / "config.json").is_file():
        if any(path.glob("checkpoint-encoder-*")):
            remedy = "It is an original Optimus checkpoint: run `optimus-hf convert` on it first."
        elif checkpoints := sorted(path.glob("checkpoint-*/config.json")):
            remedy = f"Its training run did not finish: pass a checkpoint, such as {checkpoints[-1].parent}."
        else:
            remedy = "Pass a folder written by `optimus-hf train` or `save_pretrained`."
        raise ValueError(f"{path} is not a model: it has no config.json. {remedy}")
    try:
        settings, _ = PreTrainedConfig.get_config_dict(source, **{k: options[k] for k in HUB_OPTIONS if k in options})
    except (OSError, ValueError, TypeError, AttributeError) as error:
        if path.is_dir():
            raise ValueError(f"{path / 'config.json'} is damaged: restore it or save the model again.") from error
        raise ValueError(
            f"There is no folder {os.fspath(source)!r}, and no model of that name could be fetched from the "
            "Hugging Face Hub. Check the path or id, the connection, and `hf auth login` for a private model."
        ) from error
    return settings.get("model_type")


def check_is_vae(source: str | os.PathLike[str], model_types: Collection[str], **options: Any) -> None:
    model_type = read_model_type(source, **options)
    if model_type not in model_types:
        raise ValueError(
            f"{source} is not a text VAE of this package: its model type is {model_type!r}. Pass a folder written by "
            "`optimus-hf train`. To build a VAE on a pretrained backbone, give it as the encoder or the decoder."
        )
