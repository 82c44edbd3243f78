"""float32 linear layers through oneDNN, for inference on a CPU.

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

from .tracing import is_transformed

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
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def _onednn_is_quicker(inputs: Tensor, weight: Tensor) -> bool:
    lopsided = inputs.numel() <= _FEW_ROWS * weight.shape[1] or len(weight) >= _MANY_OUTPUTS
    return lopsided or torch.backends.cpu.get_cpu_capability() == "AVX512"


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDnnLinears(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and (func is F.linear or func is torch.addmm):
            if func is F.linear:
                inputs, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
            else:  # as GPT-2's layers call it, with the weight stored transposed
                inputs, weight, bias = args[1], args[2].t(), args[0]
            plain_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
            possible = plain_bias and inputs.ndim > 1 and inputs.numel() and onednn_computes(weight)
            if possible and _onednn_is_quicker(inputs, weight):
                return onednn_linear(inputs, weight, bias)
        return func(*args, **(kwargs or {}))


def fast_linears(backbone: Any) -> AbstractContextManager[Any]:
    """A context in which this thread computes the backbone's linear layers the quickest way. No module is changed."""
    return _OneDnnLinears() if onednn_computes(backbone.get_input_embeddings().weight) else nullcontext()
