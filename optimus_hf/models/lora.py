"""LoRA adapters on a backbone, through peft. Adapters belong to a training run: saved models hold plain weights."""

from copy import deepcopy
from typing import Any

import torch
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


def lora_layers(model: nn.Module) -> dict[str, Any]:
    """The adapted layers by name. They are known by an attribute, since importing peft takes a second or two."""
    return {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}


def merge_lora(backbone: nn.Module) -> None:
    """Fold the adapters into the weights and put the plain layers back."""
    for name, layer in lora_layers(backbone).items():
        if not layer.merged:
            layer.merge()
        backbone.set_submodule(name, layer.get_base_layer())
    if hasattr(backbone, "peft_config"):
        del backbone.peft_config


def lora_state(model: nn.Module) -> dict[str, Tensor]:
    """Every tensor of the adapted layers, unmerged. Merging rounds, so an exact resume needs the base weights too."""
    prefixes = tuple(f"{name}." for name in lora_layers(model))
    return {key: value for key, value in model.state_dict().items() if key.startswith(prefixes)}


@torch.no_grad()
def merged_state_dict(model: nn.Module, state_dict: dict[str, Tensor]) -> dict[str, Tensor]:
    """`state_dict` as it would be after `merge_lora`. The model itself is left as it is."""
    merged = dict(state_dict)
    for name, layer in lora_layers(model).items():
        prefix = f"{name}."
        scratch = nn.Sequential(deepcopy(layer))
        scratch[0].load_state_dict({k.removeprefix(prefix): merged.pop(k) for k in state_dict if k.startswith(prefix)})
        merge_lora(scratch)
        merged.update(scratch[0].state_dict(prefix=prefix))
    return merged
