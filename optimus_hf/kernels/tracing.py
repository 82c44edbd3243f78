"""When a computation must be left to torch's own operators."""

import torch
from torch.autograd import forward_ad


def is_transformed() -> bool:
    """Whether a compiler, a tracer, `torch.func` or forward-mode differentiation is following the computation."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )
