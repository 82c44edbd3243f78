"""What bfloat16 autocast wastes in a training step on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.pytorch_utils import Conv1D


class LeanAutocast:
    """Lives for one run. Each `step` must hold the backward pass too, which may recompute activations.

    Casts are saved only where autocast would have made them: a layer called outside it computes as it always does.
    """

    def __init__(self) -> None:
        self._copies: dict[Tensor, tuple[tuple[int, int], Tensor]] = {}
        self._lent: dict[nn.Module, Tensor] = {}

    @contextmanager
    def step(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as undo:
            # On sentences, the backward pass of fused bfloat16 attention is several times slower than plain products.
            # The switch keeps those in bfloat16 and, despite its name, holds on a CPU.
            switch = torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp
            undo.callback(switch, torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed())
            switch(True)
            undo.enter_context(sdpa_kernel(SDPBackend.MATH))
            for layer in model.modules():
                if _is_frozen_linear(layer):  # autocast would cast its weight again at every step
                    undo.enter_context(layer.register_forward_pre_hook(self._lend_copy))
                    undo.enter_context(layer.register_forward_hook(self._put_back, always_call=True))
                    undo.callback(self._put_back, layer)  # Ctrl-C skips the hook
                elif getattr(layer, "cast_input_dtype_enabled", False):
                    undo.enter_context(layer.register_forward_pre_hook(_skip_adapter_cast))
                    undo.callback(setattr, layer, "cast_input_dtype_enabled", True)
            yield

    def _lend_copy(self, layer: Any, _: Any) -> None:
        if _autocasting():
            weight = self._lent[layer] = layer.weight
            state = weight.data_ptr(), weight._version
            if weight not in self._copies or self._copies[weight][0] != state:
                self._copies[weight] = state, weight.detach().bfloat16()
            layer._parameters["weight"] = self._copies[weight][1]

    def _put_back(self, layer: Any, *_: Any) -> None:
        if layer in self._lent:
            layer._parameters["weight"] = self._lent.pop(layer)


def _is_frozen_linear(layer: Any) -> bool:
    return type(layer) in (nn.Linear, Conv1D) and type(layer.weight) is nn.Parameter and not layer.weight.requires_grad


def _skip_adapter_cast(layer: Any, _: Any) -> None:
    """peft would cast the input to float32, and autocast would cast it back."""
    layer.cast_input_dtype_enabled = not _autocasting()


def _autocasting() -> bool:
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
