"""Attention over a sentence and the latent's memory slots, registered with transformers under one name.

Stock decoders pass unknown keyword arguments down to their attention function. The slots travel that way, outside
the key/value cache, so they work with beams, with static caches and under gradient checkpointing.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

LATENT_ATTENTION = "latent_memory"
_UNKNOWN_TERMS = {"s_aux", "sinks", "position_bias", "indices", "block_indices"}  # which some families add


def latent_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    *,
    latent_memory: Sequence[tuple[Tensor, Tensor]],  # no default: a call that loses the latent must fail
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    if terms := [name for name in _UNKNOWN_TERMS if others.get(name) is not None]:
        raise ValueError(f"Attention over memory slots cannot apply {terms[0]}")
    slot_keys, slot_values = latent_memory[module.layer_idx]  # [batch, key/value heads, slots, head size]
    key = torch.cat([slot_keys.to(key), key], dim=2)
    value = torch.cat([slot_values.to(value), value], dim=2)
    visible = attention_mask.dtype == torch.bool  # True in a boolean mask, 0 in an additive one
    mask = F.pad(attention_mask, (slot_keys.shape[2], 0), value=visible)
    groups = query.shape[1] // key.shape[1]
    if softcap:  # SDPA cannot cap its scores, but it adds the mask to them, and that can hold the difference
        scores = query @ key.repeat_interleave(groups, 1).mT * (scaling or query.shape[-1] ** -0.5)
        change = softcap * (scores / softcap).tanh() - scores
        mask = change.masked_fill(~mask, torch.finfo(change.dtype).min) if visible else change + mask
    output = F.scaled_dot_product_attention(query, key, value, mask, dropout, scale=scaling, enable_gqa=groups > 1)
    return output.transpose(1, 2).contiguous(), None


def explicit_mask(*args: Any, **kwargs: Any) -> Tensor:
    """The stock causal mask, always written out: SDPA's `is_causal` shortcut would be misaligned by the slots."""
    return sdpa_mask(*args, **{**kwargs, "allow_is_causal_skip": False})


AttentionInterface.register(LATENT_ATTENTION, latent_attention)
AttentionMaskInterface.register(LATENT_ATTENTION, explicit_mask)
