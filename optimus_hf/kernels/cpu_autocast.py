"""What bfloat16 autocast wastes in a training step on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.pytorch_utils import Conv1D


class LeanAutocast:
    """Lives for one run. Each `step` must hold the backward pass too, which may recompute activations."""

    def __init__(self) -> None:
        self._copies: dict[nn.Parameter, tuple[tuple[int, int], Tensor]] = {}

    @contextmanager
    def step(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as undo:
            # On sentences, the backward pass of fused bfloat16 attention is several times slower than plain products.
            # The switch keeps those in bfloat16 and, despite its name, holds on a CPU.
            switch = torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp
            undo.callback(switch, torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed())
            switch(True)
            undo.enter_context(sdpa_kernel(SDPBackend.MATH))
            for weight in _frozen_matrices(model):  # autocast would cast them again at every step
                undo.callback(setattr, weight, "data", weight.data)
                weight.data = self._copy_of(weight)
            for module in model.modules():  # peft would cast each input to float32, and autocast cast it back
                if getattr(module, "cast_input_dtype_enabled", False):
                    undo.callback(setattr, module, "cast_input_dtype_enabled", True)
                    vars(module)["cast_input_dtype_enabled"] = False
            yield

    def _copy_of(self, weight: nn.Parameter) -> Tensor:
        state = weight.data_ptr(), weight._version
        if weight not in self._copies or self._copies[weight][0] != state:
            self._copies[weight] = state, weight.detach().bfloat16()
        return self._copies[weight][1]


def _frozen_matrices(model: nn.Module) -> set[nn.Parameter]:
    """Autocast leaves a lookup in float32, so a matrix that is also an embedding table does not count."""
    tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    matrices = {module.weight for module in model.modules() if type(module) in (nn.Linear, Conv1D)}
    return {weight for weight in matrices - tables if type(weight) is nn.Parameter and not weight.requires_grad}
