"""Opening what peft saves: an adapter, and the name of the model that it belongs to."""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from safetensors import SafetensorError
from transformers.utils import CONFIG_NAME, cached_file

from ..saving.parts import ADAPTER_CONFIG_NAME
from ..saving.sources import HUB_OPTIONS, SHIPPED, hub_options_in, is_hub_id, locate
from .lora import adapter_layers, merge_adapters, without_peft_wrapper

_LONGEST_CHAIN = 16  # of adapters that were each trained on the one before


def read_adapter_settings(source: str, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """`None` if `source` holds no adapter, or cannot be reached, which opening it as a model then reports."""
    try:
        path = cached_file(source, ADAPTER_CONFIG_NAME, **hub_options_in(options))
    except (OSError, ValueError):
        return None
    try:
        return {**json.loads(Path(path).read_bytes())}
    except (ValueError, TypeError) as error:
        raise ValueError(f"The {ADAPTER_CONFIG_NAME} of {source} is damaged: save the adapter again.") from error


def bases_of(source: str, options: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """`source`, then what each adapter rests on, down to a model. Each has `options`, with the Hub's suited to it."""
    chain = [(source, dict(options))]
    while not Path(source, options.get("subfolder") or "", CONFIG_NAME).is_file():
        if (settings := read_adapter_settings(source, options)) is None:
            break
        base = settings.get("base_model_name_or_path") or ""
        *_, parent, name = "", "", *PureWindowsPath(base).parts  # which reads either kind of slash
        base = str(SHIPPED[name]) if parent == "weights" and name in SHIPPED and not os.path.isdir(base) else base
        if not base or not (os.path.isdir(base := locate(base)) or is_hub_id(base)) or len(chain) > _LONGEST_CHAIN:
            raise ValueError(
                f"{source} holds only an adapter, and its model ({base or 'which had not been saved'}) is not at hand. "
                f"Name that model under base_model_name_or_path in {ADAPTER_CONFIG_NAME}. To save both in one folder, "
                "use LatentSpace(peft_model, processor).save_pretrained."
            )
        source = base
        options = {name: value for name, value in options.items() if name not in ("revision", "subfolder")}
        chain.append((source, options | {"revision": settings.get("revision")}))
    return chain


def merge_saved_adapter(model: Any, source: str, options: Mapping[str, Any]) -> None:
    """Leave `model` as plain as any other that has just been loaded."""
    from peft import PeftModel

    if not adapter_layers(model):  # transformers has attached one that lies beside a whole model
        hub = {name: options[name] for name in HUB_OPTIONS if options.get(name)}
        try:
            without_peft_wrapper(PeftModel.from_pretrained(model, source, torch_device="cpu", **hub))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise ValueError(f"The adapter in {source} is damaged, or belongs to another model. ({error})") from error
    merge_adapters(model)
    model.requires_grad_(True).eval()
    model.name_or_path = model.config.name_or_path = source
