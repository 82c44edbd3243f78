"""Linear layers that pass gradients to their inputs only, for optimising a latent on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .linear import _MANY_OUTPUTS, _onednn_is_quicker, onednn_computes, onednn_linear


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    quicker = onednn_computes(weight) and _onednn_is_quicker(inputs, weight)
    return (onednn_linear if quicker else F.linear)(inputs, weight, bias)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        weight = ctx.weight
        if len(weight) >= _MANY_OUTPUTS:  # a loss on the likeliest tokens leaves most of a vocabulary at zero
            rows = upstream.flatten(0, -2)
            used = ((rows.amax(0) != 0) | (rows.amin(0) != 0)).nonzero()[:, 0]
            if 2 * len(used) < len(weight):
                return upstream[..., used] @ weight[used], None, None
        return _product(upstream.contiguous(), weight.t()), None, None


class FrozenLinears(TorchFunctionMode):
    """A context in which this thread's linear layers give their weights no gradient. No module is changed."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and (func is F.linear or func is torch.addmm):
            with torch.no_grad():
                if func is F.linear:
                    inputs, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
                else:  # as GPT-2's layers call it, with the weight stored transposed
                    inputs, weight, bias = args[1], args[2].t(), args[0]
                plain_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
                possible = plain_bias and inputs.ndim > 1 and inputs.numel() and onednn_computes(weight)
            if possible:
                return _FrozenLinear.apply(inputs, weight.detach(), None if bias is None else bias.detach())
        return func(*args, **(kwargs or {}))
