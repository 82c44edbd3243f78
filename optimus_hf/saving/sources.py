"""Finding a model's files in a folder or on the Hub, with a plain message when they are not there."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from transformers import PreTrainedConfig

from .atomic import finish_save
from .parts import CLASSIFIER_TYPE

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
DEFAULT_MODEL = "general-english"
DEFAULT_CVAE = "english-tenses"
SHIPPED = {
    name: Path(__file__).parents[1] / "weights" / name
    for name in (DEFAULT_MODEL, "everyday-english", DEFAULT_CVAE, "english-verbs")
}
# Each loaded model's source and Hub options, for finding its processor. On the model, a token would go into its pickle.
ORIGINS: WeakKeyDictionary[Any, tuple[str, dict[str, Any]]] = WeakKeyDictionary()


class BackboneUnavailable(ValueError):
    """A pretrained model that a delta rests on could not be read."""


def locate(source: str | os.PathLike[str] | None) -> str:
    """The folder or Hub id to read. A shipped model's name means that model, unless a folder here has the name."""
    if source is None:
        return str(SHIPPED[DEFAULT_MODEL])
    if source in SHIPPED and not os.path.isdir(source):
        return str(SHIPPED[os.fspath(source)])
    return os.path.expanduser(source)


def is_hub_id(source: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)) and not os.path.isdir(source)


def hub_options_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in HUB_OPTIONS if name in options}


def read_model_type(source: str | os.PathLike[str]) -> str | None:
    return read_settings(source).get("model_type")


def read_settings(source: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """The `config.json` of a folder or Hub repository. Options other than the Hub's are ignored."""
    path = Path(source, options.get("subfolder") or "")
    finish_save(path)
    if path.is_file():
        raise ValueError(f"{path} is a file, not a model. Pass the folder that holds config.json and the weights.")
    if path.is_dir() and not (path / "config.json").is_file():
        if any(path.glob("checkpoint-encoder-*")):
            remedy = "It is an original Optimus checkpoint: run `optimus-hf convert` on it first."
        elif checkpoints := sorted(path.glob("checkpoint-*/config.json")):
            remedy = f"Its training run did not finish: pass a checkpoint, such as {checkpoints[-1].parent}."
        else:
            remedy = "Pass a folder written by `optimus-hf train` or `save_pretrained`."
        if os.fspath(source) in SHIPPED:
            remedy += f" This folder hides the included model: rename it, or pass {SHIPPED[os.fspath(source)]}."
        raise ValueError(f"{path} is not a model: it has no config.json. {remedy}")
    try:
        settings, _ = PreTrainedConfig.get_config_dict(source, **hub_options_in(options))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        if path.is_dir():
            raise ValueError(f"{path / 'config.json'} is damaged: restore it or save the model again.") from error
        raise ValueError(
            f"There is no folder {os.fspath(source)!r}, and no model of that name could be fetched from the "
            "Hugging Face Hub. Check the path or id, the connection, and `hf auth login` for a private model. "
            f"Included in the package: {', '.join(SHIPPED)}."
        ) from error
    return settings


def read_vae_settings(source: str | os.PathLike[str], model_types: Collection[str], **options: Any) -> dict[str, Any]:
    settings = read_settings(source, **options)
    if (model_type := settings.get("model_type")) == CLASSIFIER_TYPE:
        raise ValueError(
            f"{source} is a classifier, which keeps a VAE's encoder and no decoder. Open it with "
            "OptimusForSequenceClassification, or pass the VAE that it was built on."
        )
    if model_type not in model_types:
        raise ValueError(
            f"{source} is not a text VAE of this package: its model type is {model_type!r}. Pass a folder written by "
            "`optimus-hf train`. To build a VAE on a pretrained backbone, give it as the encoder or the decoder."
        )
    return settings


def check_has_backbones(config: Any, public: bool) -> None:
    """Refuse a model that cannot be a delta, or with `public`, one whose delta nobody else could load."""
    for role in config.sub_configs:
        if not (name := config.backbone_source(role)["name"]):
            raise ValueError(f"This model's {role} names no pretrained one, so it has no delta. Save it whole.")
        if public and (os.path.isabs(name) or os.path.isdir(name)):
            raise ValueError(f"The {role} is the folder {name}, so nobody else could load a delta. Push it whole.")
