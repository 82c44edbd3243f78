"""What peft saves: an adapter, and the name of its model. A record beside it tells whether that is still the model."""

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers.utils import CONFIG_NAME, cached_file

from ..saving.parts import ADAPTER_CONFIG_NAME
from ..saving.sources import HUB_OPTIONS, ORIGINS, SHIPPED, hub_options_in, is_hub_id, locate
from .differences import are_same_sizes, weight_sizes
from .lora import merge_adapters, without_peft_wrapper

RECORD_NAME = "adapter_base.json"

_SAVE_BOTH = "To save both in one folder, use LatentSpace(peft_model, processor).save_pretrained."


def record_base(model: Any, configs: Mapping[str, Any]) -> None:
    """For when peft has adapted `model`. Its `configs` then name the model well, and save the record with them."""
    source, options = ORIGINS.get(model, ("", {}))
    if model._merged_adapter:
        raise ValueError(
            f"This model has the adapter of {source} merged in, so a new adapter would have no saved model to name. "
            "Save it and open that folder, or continue that adapter with PeftModel.from_pretrained(is_trainable=True)."
        )
    if name := next((name for name, folder in SHIPPED.items() if source == str(folder)), None):
        model.name_or_path = model.config.name_or_path = name  # its folder is this machine's
    sizes = weight_sizes(model)
    for config in configs.values():
        config.base_model_name_or_path = name or config.base_model_name_or_path
        config.revision = config.revision or (str(options["revision"]) if options.get("revision") else None)
        # Methods such as PiSSA rewrite the model's own weights, with random numbers.
        is_kept = not isinstance(getattr(config, "init_lora_weights", True), str)
        record = {"dtype": str(model.dtype), "weight_sizes": sizes} if is_kept else {}
        config.save_pretrained = partial(_save_with_record, config, record)  # peft has no hook, and no field to spare


def _save_with_record(config: Any, record: dict[str, Any], save_directory: Any, **options: Any) -> None:
    type(config).save_pretrained(config, save_directory, **options)
    Path(save_directory, RECORD_NAME).write_text(json.dumps(record), encoding="utf-8")


def read_beside_adapter(source: str, name: str, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """`None` if `source` has no such file, or cannot be reached, which opening it as a model then reports."""
    try:
        path = cached_file(source, name, **hub_options_in(options))
    except (OSError, ValueError):
        return None
    try:
        return {**json.loads(Path(path).read_bytes())}
    except (ValueError, TypeError) as error:
        raise ValueError(f"The {name} of {source} is damaged: save the adapter again.") from error


def adapter_named(source: str, options: dict[str, Any]) -> str:
    """An Auto class puts an adapter's model in its place, and names the adapter in `options`. This undoes that."""
    found = options.pop("adapter_kwargs", None) or {}
    if adapter := found.get("_adapter_model_path"):
        options["revision"] = found.get("revision")
    return os.fspath(adapter or source)


def base_of(source: str, options: Mapping[str, Any]) -> tuple[str, dict[str, Any], bool]:
    """The model that `source` is or names, `options` with the Hub's suited to it, and whether there is an adapter."""
    if (settings := read_beside_adapter(source, ADAPTER_CONFIG_NAME, options)) is None:
        return source, dict(options), False
    if Path(source, options.get("subfolder") or "", CONFIG_NAME).is_file():
        return source, dict(options), True
    base = settings.get("base_model_name_or_path") or ""
    if not base or not (os.path.isdir(base := locate(base)) or is_hub_id(base)):
        raise ValueError(
            f"{source} holds only an adapter, and its model ({base or 'which had not been saved'}) is not at hand. "
            f"Name that model under base_model_name_or_path in {ADAPTER_CONFIG_NAME}. {_SAVE_BOTH}"
        )
    others = {name: value for name, value in options.items() if name != "subfolder"}
    return base, others | {"revision": settings.get("revision")}, True


def merge_saved_adapter(model: Any, source: str, options: Mapping[str, Any]) -> None:
    """Leave `model` as plain as any other that has just been loaded."""
    from peft import PeftModel

    record = read_beside_adapter(source, RECORD_NAME, options) or {}
    if record.get("dtype") == str(model.dtype) and not are_same_sizes(record["weight_sizes"], weight_sizes(model)):
        raise ValueError(
            f"The adapter in {source} was trained on other weights than those now in {model.name_or_path}. Name "
            f"the model that it was trained on under base_model_name_or_path in {ADAPTER_CONFIG_NAME}. {_SAVE_BOTH}"
        )
    hub = {name: options[name] for name in HUB_OPTIONS if options.get(name)}
    try:
        without_peft_wrapper(PeftModel.from_pretrained(model, source, torch_device="cpu", **hub))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ValueError(f"The adapter in {source} is damaged, or belongs to another model. ({error})") from error
    merge_adapters(model)
    model.requires_grad_(True).eval()
    model.name_or_path = model.config.name_or_path = source
    model._merged_adapter = True
