"""A model saved as only what differs from its pretrained backbones."""

import logging
import os
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.utils import cached_file

from ...saving.folders import check_folder
from ...saving.parts import DELTA_NAME, VAE
from ...saving.sources import BackboneUnavailable, check_has_backbones, hub_options_in
from .. import differences
from . import backbones
from .configuration_optimus import OptimusConfig

logger = logging.getLogger(__name__)

_BACKBONE_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")  # a revision is the delta's own


def check_can_save_delta(model: Any, folder: Path) -> None:
    check_folder(folder, VAE)
    for role, source in _sources(model.config).items():
        _pretrained_weights(role, source, model.config, model._cache_options)


def save_delta(model: Any, folder: Path, weights: dict[str, Tensor], quantize: bool) -> None:
    """`folder` is an empty one from `saving_in`."""
    if model.dtype != torch.float32:
        logger.warning(
            f"Rounding to {model.dtype} hides LoRA's low rank. For a small delta, load the model in float32."
        )
    config = deepcopy(model.config)
    base: dict[str, Tensor] = {}
    config.backbones = _sources(config)
    for role, source in config.backbones.items():
        pretrained = _pretrained_weights(role, source, config, model._cache_options)
        if source["revision"] is None:
            source.update(backbones.describe_source(source["name"], **model._cache_options))
        source["fingerprint"] = differences.fingerprint(pretrained)
        base |= pretrained
    delta = differences.subtract(_untied(model, weights), base | _embedder(base, config))
    config.delta, config.architectures = True, [type(model).__name__]
    save_file(differences.quantise(delta) if quantize else delta, folder / DELTA_NAME, {"format": "pt"})
    config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)


def load_delta(source: str, config: OptimusConfig, options: dict[str, Any]) -> dict[str, Tensor]:
    """All the weights of the model in `source`. `options` are those of `from_pretrained`."""
    path = cached_file(source, DELTA_NAME, **hub_options_in(options))
    try:
        delta = differences.dequantise(load_file(path))
    except (KeyError, RuntimeError) as error:
        raise OSError(f"{DELTA_NAME} is damaged: {error}") from error
    base: dict[str, Tensor] = {}
    for role, backbone in _sources(config).items():
        pretrained = _pretrained_weights(role, backbone, config, options)
        if differences.fingerprint(pretrained) != backbone.get("fingerprint"):
            raise ValueError(
                f"{source} was saved over other weights than those now in {_name(backbone)}, its {role}. Restore "
                'that backbone, or name a copy of it under "backbones" in config.json.'
            )
        base |= pretrained
    try:
        weights = differences.add(base | _embedder(base, config), delta)
    except (KeyError, RuntimeError) as error:
        raise OSError(f"{DELTA_NAME} does not fit the backbones: {error}") from error
    # Where the delta left the encoder as it was, training it would also change the embedder.
    encoder = {id(value) for name, value in weights.items() if name.startswith("encoder.")}
    return weights | {name: weights[name].clone() for name in _embedder(base, config) if id(weights[name]) in encoder}


def _embedder(base: dict[str, Tensor], config: OptimusConfig) -> dict[str, Tensor]:
    """The embedder is the pretrained encoder, so a delta holds nothing of it."""
    names = [name for name in base if name.startswith("encoder.") and config.embedder_vocabulary]
    return {name.replace("encoder", "embedder", 1): base[name] for name in names}


def _sources(config: OptimusConfig) -> dict[str, dict[str, Any]]:
    check_has_backbones(config, public=False)
    return {role: config.backbone_source(role) for role in config.sub_configs}


def _pretrained_weights(
    role: str, source: dict[str, Any], config: OptimusConfig, options: dict[str, Any]
) -> dict[str, Tensor]:
    options = {key: options[key] for key in _BACKBONE_OPTIONS if key in options} | {"revision": source["revision"]}
    if source["revision"] and not options.get("force_download"):
        with suppress(OSError, ValueError, SafetensorError):  # a commit never changes, so a cached one needs no network
            return _read(role, source["name"], config, options | {"local_files_only": True})
    try:
        return _read(role, source["name"], config, options)
    except (OSError, ValueError, SafetensorError) as error:
        raise BackboneUnavailable(
            f"A delta needs its {role}, {_name(source)}, which could not be read or downloaded. Check the connection "
            "or the folder, and `hf auth login` for a private model. To do without the backbones, run `optimus-hf "
            f"export` on a machine that has them. ({str(error).strip().splitlines()[0][:300]})"
        ) from error


def _read(role: str, name: str, config: OptimusConfig, options: dict[str, Any]) -> dict[str, Tensor]:
    if os.path.isabs(name) and not os.path.isdir(name):
        raise FileNotFoundError("There is no such folder.")
    own_config = backbones.load_config(role, name, **options)
    pooler = backbones.pooler_options(own_config, config.pooling) if role == "encoder" else {}
    model, missing = backbones.read_model(role, name, own_config, torch.float32, **options, **pooler)
    return {f"{role}.{key}": value for key, value in _untied(model, model.state_dict()).items() if key not in missing}


def _untied(model: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An adapter may have changed one of two tied weights."""
    twins = {key: weights.get(source) for key, source in model.all_tied_weights_keys.items()}
    kept = {key for key, twin in twins.items() if twin is not None and not _are_equal(twin, weights.get(key, twin))}
    return {key: value for key, value in weights.items() if key not in twins or key in kept}


def _are_equal(first: Tensor, second: Tensor) -> bool:
    """Weights that are still tied need not be read."""
    return (first.is_cpu and second.is_cpu and first.is_set_to(second)) or first.equal(second)


def _name(source: dict[str, Any]) -> str:
    return source["name"] + (f" at revision {source['revision'][:7]}" if source["revision"] else "")
