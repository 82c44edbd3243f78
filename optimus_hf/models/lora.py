"""Adapters, ours or a user's own, through peft. They belong to a training run: saved models hold plain weights."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


def attach_lora(backbone: nn.Module, rank: int, alpha: float) -> None:
    """Freeze `backbone`, and add an adapter to each of its linear layers but the vocabulary's and unused ones."""
    from peft import LoraConfig, inject_adapter_in_model

    head = getattr(backbone, "get_output_embeddings", lambda: None)()
    targets = {
        name: module
        for name, module in backbone.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and module is not head and isinstance(module.weight, nn.Parameter)
    }
    if not targets:
        raise ValueError(f"{type(backbone).__name__} has no linear layers for LoRA. Set its tuning to 'full'.")
    transposed = any(isinstance(module, Conv1D) for module in targets.values())
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=list(targets), fan_in_fan_out=transposed)
    inject_adapter_in_model(config, backbone)


def is_peft_wrapper(model: Any) -> bool:
    """Whether it is a `PeftModel`. Importing that class would take a second or two."""
    return hasattr(type(model), "get_base_model")


def without_peft_wrapper(model: Any) -> Any:
    """The model inside a `PeftModel`, which holds the adapters itself."""
    if not is_peft_wrapper(model):
        return model
    if model.active_peft_config.is_prompt_learning:
        raise ValueError("Prompt tuning cannot work with a latent. Use an adapter on the weights, such as LoRA.")
    return model.get_base_model()


def adapter_layers(model: nn.Module) -> dict[str, Any]:
    """By name, the layers that peft has wrapped, with an adapter or with a copy to train."""
    layers: dict[str, Any] = {}
    for name, module in model.named_modules():
        is_wrapper = "base_layer" in module._modules or "original_module" in module._modules
        if is_wrapper and not name.startswith(tuple(f"{outer}." for outer in layers)):
            layers[name] = module
    return layers


def merge_adapters(model: Any) -> None:
    """Fold the adapters into the weights and put the plain layers back."""
    users = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    for name, layer in adapter_layers(model).items():
        plain = layer.original_module if "original_module" in layer._modules else layer.get_base_layer()
        if users[id(getattr(plain, "weight", None))] > 1:  # tied embeddings, of which the adapter changes one
            plain.weight = deepcopy(plain.weight)
        if "original_module" in layer._modules:
            plain = layer.unload_and_optionally_merge_module(not layer.disable_adapters, False, None)
        elif not (layer.merged or layer.disable_adapters):
            layer.merge()
            plain = layer.get_base_layer()  # layer-norm tuning merges by putting another in its place
        model.set_submodule(name, plain)
    vars(model).pop("peft_config", None)
    vars(model).pop("_hf_peft_config_loaded", None)


def lora_state(model: nn.Module) -> dict[str, Tensor]:
    """Every tensor of the adapted layers, unmerged. Merging rounds, so an exact resume needs the base weights too."""
    prefixes = tuple(f"{name}." for name in adapter_layers(model))
    return {key: value for key, value in model.state_dict().items() if key.startswith(prefixes)}


@contextmanager
def merged_weights(model: Any, state_dict: dict[str, Tensor] | None) -> Iterator[dict[str, Tensor] | None]:
    """What to save: `state_dict` as it would be after `merge_adapters`. The model keeps its adapters."""
    if not (layers := adapter_layers(model)):
        yield state_dict
        return
    merged = dict(model.state_dict() if state_dict is None else state_dict)
    for name, layer in layers.items():
        prefix, scratch = f"{name}.", nn.Sequential(deepcopy(layer))
        scratch[0].load_state_dict({k.removeprefix(prefix): merged.pop(k) for k in [*merged] if k.startswith(prefix)})
        merge_adapters(scratch)
        merged.update(scratch[0].state_dict(prefix=prefix))
    # After its own add_adapter, transformers would save only the adapter's keys, of which none is left.
    was_added, model._hf_peft_config_loaded = model._hf_peft_config_loaded, False
    try:
        yield merged
    finally:
        model._hf_peft_config_loaded = was_added
