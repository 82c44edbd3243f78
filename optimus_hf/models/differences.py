"""Weights as their difference from pretrained ones, and back.

An unchanged tensor is left out. A matrix whose change has low rank, as LoRA's has, becomes `NAME:left` and
`NAME:right`, with change = leftᵀ · right. Any other tensor is kept whole. The rank is read off the weights themselves,
so it does not matter how often adapters were attached and merged. A quantised tensor has its rows' scales in
`KEY:scale`.
"""

import hashlib
import math
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .lora import adapter_layers

Weights = Mapping[str, Tensor]

_ROUNDING = 4 * torch.finfo(torch.float32).eps  # what merging adapters leaves beside their product, relative to a norm
_SMALLEST_QUANTISED = 4096  # values


def subtract(weights: Weights, base: Weights) -> dict[str, Tensor]:
    delta = {}
    for name, tensor in weights.items():
        tensor, before = tensor.detach().cpu(), base.get(name)
        comparable = before is not None and before.shape == tensor.shape
        if comparable and torch.equal(base[name].to(tensor.dtype), tensor):
            continue
        if comparable and tensor.ndim == 2 and (factors := _factors(tensor, base[name])):
            delta[f"{name}:left"], delta[f"{name}:right"] = factors
        else:
            delta[name] = tensor.contiguous()
    return delta


def add(base: Weights, delta: Weights) -> dict[str, Tensor]:
    weights = dict(base)
    for key, tensor in delta.items():
        name, _, part = key.partition(":")
        if part == "left":
            weights[name] = torch.addmm(base[name], tensor.T, delta[f"{name}:right"])
        elif part != "right":
            weights[key] = tensor
    return weights


def quantise(tensors: Weights) -> dict[str, Tensor]:
    """Large matrices in 8 bits. No value moves by more than 1/254 of the largest in its row."""
    stored = dict(tensors)
    for key, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.ndim > 1 and tensor.numel() >= _SMALLEST_QUANTISED:
            scale = (tensor.float().abs().amax(-1, keepdim=True) / 127).clamp_min(torch.finfo(torch.float32).tiny)
            stored[key], stored[f"{key}:scale"] = (tensor / scale).round().to(torch.int8), scale
    return stored


def dequantise(stored: Weights) -> dict[str, Tensor]:
    """New tensors, so that none keeps a file mapped, which Windows could then not replace."""
    return {
        key: tensor.float().mul_(stored[f"{key}:scale"]) if tensor.dtype == torch.int8 else tensor.clone()
        for key, tensor in stored.items()
        if not key.endswith(":scale")
    }


def fingerprint(weights: Weights) -> str:
    """A hash of the values alone, which neither the tensors' names nor their order changes."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # seconds of work on a CPU without SHA instructions
        hashes = pool.map(lambda tensor: hashlib.sha256(tensor.contiguous().numpy().data), weights.values())
    digests = sorted(found.digest() for found in hashes)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _factors(after: Tensor, before: Tensor) -> tuple[Tensor, Tensor] | None:
    """The change as two thin matrices, if those are smaller than it and lose nothing but rounding."""
    if len(after) > after.shape[1]:
        factors = _factors(after.T, before.T)
        return factors and (factors[1], factors[0])
    change = after.double() - before.double()
    if not change.isfinite().all():
        return None
    energies, directions = torch.linalg.eigh(change @ change.T)  # ascending
    negligible = (_ROUNDING * max(after.float().norm().item(), before.norm().item())) ** 2
    rank = max(1, int((energies.cumsum(0) > negligible).sum()))
    if rank * sum(after.shape) >= after.numel():
        return None
    left = directions[:, -rank:].T
    return left.float().contiguous(), (left @ change).float().contiguous()


def weight_sizes(model: Any) -> list[float]:
    """Tells one model from another, less any adapters. A hash would not do: each machine rounds a delta its own way."""
    wrapped = tuple(f"{name}." for name in adapter_layers(model))
    own = [
        weight.detach().cpu()
        for name, weight in model.named_parameters()
        if not weight.is_meta and (not name.startswith(wrapped) or re.search(r"\.(base_layer|original_module)\.", name))
    ]
    return sorted(torch.linalg.vector_norm(weight, 1, dtype=torch.float64).item() for weight in own)


def are_same_sizes(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and all(map(partial(math.isclose, rel_tol=1e-6), first, second))
