"""float32 linear layers through oneDNN, for inference and for optimising a latent on a CPU.

torch sends float32 products to MKL, which on AMD processors with AVX-512 runs at half the speed of oneDNN. With AVX2,
oneDNN is ahead only on lopsided products, and up to twice as slow on the rest. bfloat16 products go to oneDNN already.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .switch import is_transformed, is_tuned

_MIN_WEIGHTS = 2**16  # a smaller product costs less than the call
_FEW_ROWS, _MANY_OUTPUTS = 16, 2**14  # what counts as lopsided: a few sentences' next token, or a vocabulary


def onednn_computes(weight: Tensor) -> bool:
    """Whether `onednn_linear` can stand in for `F.linear` with this weight, here and now."""
    return (
        type(weight) in (Tensor, nn.Parameter)  # not quantised, sharded or traced
        and weight.is_cpu
        and weight.dtype == torch.float32
        and weight.layout == torch.strided
        and weight.ndim == 2
        and weight.numel() >= _MIN_WEIGHTS
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        and not is_transformed()
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and is_tuned()
    )


def _onednn_is_quicker(inputs: Tensor, weight: Tensor) -> bool:
    lopsided = inputs.numel() <= _FEW_ROWS * weight.shape[1] or len(weight) >= _MANY_OUTPUTS
    return lopsided or torch.backends.cpu.get_cpu_capability() == "AVX512"


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def quickest_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    quicker = onednn_computes(weight) and _onednn_is_quicker(inputs, weight)
    return (onednn_linear if quicker else F.linear)(inputs, weight, bias)


def _operands(func: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, ...] | None:
    """The inputs, weight and bias of a call that is a plain linear layer."""
    if kwargs or (func is not F.linear and func is not torch.addmm):
        return None
    # GPT-2's layers call addmm, with the weight stored transposed.
    operands: Any = (*args, None)[:3] if func is F.linear else (args[1], args[2].t(), args[0])
    inputs, weight, bias = operands
    plain_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
    return operands if plain_bias and inputs.ndim > 1 and inputs.numel() else None


class _OneDnnLinears(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = _operands(func, args, kwargs)
        if found and onednn_computes(found[1]) and _onednn_is_quicker(*found[:2]):
            return onednn_linear(*found)
        return func(*args, **(kwargs or {}))


def fast_linears(backbone: Any) -> AbstractContextManager[Any]:
    """A context in which this thread computes the backbone's linear layers the quickest way. No module is changed."""
    return _OneDnnLinears() if onednn_computes(backbone.get_input_embeddings().weight) else nullcontext()


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return quickest_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        weight = ctx.weight
        if len(weight) >= _MANY_OUTPUTS:  # a loss on the likeliest tokens leaves most of a vocabulary at zero
            rows = upstream.flatten(0, -2)
            used = ((rows.amax(0) != 0) | (rows.amin(0) != 0)).nonzero()[:, 0]
            if 2 * len(used) < len(weight):
                return upstream[..., used] @ weight[used], None, None
        return quickest_linear(upstream.contiguous(), weight.t()), None, None


class FrozenLinears(TorchFunctionMode):
    """A context in which this thread's linear layers give their weights no gradient. No module is changed."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if found := _operands(func, args, kwargs):
            inputs, weight, bias = found
            with torch.no_grad():
                possible = onednn_computes(weight)
            if possible:
                return _FrozenLinear.apply(inputs, weight.detach(), None if bias is None else bias.detach())
        return func(*args, **(kwargs or {}))
