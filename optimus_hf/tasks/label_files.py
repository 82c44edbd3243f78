"""The two files that make a VAE's folder label-conditional, tied to its weights by a digest."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub.utils.sha import sha_fileobj
from safetensors.torch import load, save_file
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from ..data.columns import listed
from ..models.architecture import MODEL_TYPES
from ..saving.parts import DELTA_NAME, LABEL_FILES
from ..saving.sources import DEFAULT_MODEL, hub_options_in, locate, read_vae_settings
from .few_labels import label_name
from .label_generators import GENERATORS

FORMAT_VERSION = 1
SETTINGS_NAME, TENSORS_NAME = LABEL_FILES

_REMEDY = "Learn the labels with `optimus-hf condition FILE --output-dir D`, or `LabelConditional.fit`"


@dataclass(frozen=True)
class LearnedLabels:
    method: str
    counts: dict[str, int]
    tensors: dict[str, Tensor]  # each label's mean latent, the linear classifier, and the generator

    def number(self, label: Any) -> int:
        names, name = list(self.counts), label_name(label)
        if name not in names:
            raise ValueError(f"There is no label {name!r}. Choose one of the model's: {listed(names)}.")
        return names.index(name)


def write_label_files(folder: Path, learned: LearnedLabels) -> None:
    """`folder` holds the VAE already."""
    save_file({name: tensor.contiguous() for name, tensor in learned.tensors.items()}, folder / TENSORS_NAME)
    settings = {
        "format_version": FORMAT_VERSION,
        "method": learned.method,
        "counts": learned.counts,
        "weights_sha256": _digest(_weights(str(folder), {})),
        "tensors_sha256": _digest(folder / TENSORS_NAME),
    }
    (folder / SETTINGS_NAME).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def read_label_files(name_or_path: str | os.PathLike[str] | None, **options: Any) -> LearnedLabels:
    """The labels of a folder or Hub id, if they belong to its weights. Options other than the Hub's are ignored."""
    source, name = locate(name_or_path), DEFAULT_MODEL if name_or_path is None else name_or_path
    weights = _weights(source, options)
    if (path := _find(source, SETTINGS_NAME, options)) is None:
        raise ValueError(f"The model {name} knows no labels. {_REMEDY}, and use the model that it saves.")
    try:
        settings = json.loads(path.read_bytes())
        if is_known := settings["format_version"] <= FORMAT_VERSION:
            learned = _learned(settings, _find(source, TENSORS_NAME, options))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{SETTINGS_NAME} or {TENSORS_NAME} of {name} is missing or damaged. Copy or save the model again."
        ) from error
    if not is_known:
        raise ValueError(f"The labels of {name} were saved by a newer optimus-hf. Upgrade the package to read them.")
    if weights is None or _digest(weights) != settings.get("weights_sha256"):
        raise ValueError(f"The labels of {name} were learned on other weights than it now holds. {_REMEDY}.")
    return learned


def _learned(settings: dict[str, Any], path: Path | None) -> LearnedLabels:
    if path is None or _digest(path) != settings["tensors_sha256"]:
        raise ValueError("The tensors are not those that were saved.")
    learned = LearnedLabels(settings["method"], dict(settings["counts"]), load(path.read_bytes()))
    if learned.method not in GENERATORS or len(learned.counts) != len(learned.tensors["means"]):
        raise ValueError("The settings do not describe the tensors.")
    return learned


def _weights(source: str, options: dict[str, Any]) -> Path | None:
    """A Hub repository may hold both kinds of weights, and the configuration says which are read."""
    is_delta = read_vae_settings(source, MODEL_TYPES, **options).get("delta")
    return _find(source, DELTA_NAME if is_delta else SAFE_WEIGHTS_NAME, options)


def _digest(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open("rb") as file:
        return sha_fileobj(file).hex()


def _find(source: str, name: str, options: dict[str, Any]) -> Path | None:
    path = cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub_options_in(options))
    return None if path is None else Path(path)
