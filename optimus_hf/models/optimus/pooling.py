"""An encoder's token states -> one feature for each input."""

from typing import Any

import torch
from torch import Tensor

from ...cpu.linear import fast_linears


def pooled_features(
    encoder: Any, pooling: str | None, ids: Tensor, mask: Tensor | None, averaged: Tensor | None = None, **inputs: Any
) -> tuple[Tensor, Any]:
    """The features, and the encoder's own output. A mean is over the `averaged` tokens, by default all."""
    mask = torch.ones_like(ids) if mask is None else mask.long()
    with fast_linears(encoder):
        encoded = encoder(input_ids=ids, attention_mask=mask, return_dict=True, **inputs)
    if pooling == "pooler":
        return encoded.pooler_output, encoded
    if pooling == "summary":
        last = mask.cumsum(1).argmax(1)  # the last real token, whichever side the padding is on
        return encoded.last_hidden_state.take_along_dim(last[:, None, None], 1)[:, 0], encoded
    mask = mask if averaged is None else averaged
    return (encoded.last_hidden_state.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), encoded
