"""What decides whether a quicker way may be taken."""

import os

import torch
from torch.autograd import forward_ad


def is_tuned() -> bool:
    return os.environ.get("OPTIMUS_HF_CPU_TUNING") != "0"


def is_transformed() -> bool:
    """Whether a compiler, a tracer, `torch.func` or forward-mode differentiation is following the computation."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def has_native_bf16(device_type: str) -> bool:
    """Emulated bfloat16 is several times slower than float32, so only real instructions count."""
    if device_type == "cpu":
        if not hasattr(torch.cpu, "get_capabilities"):  # it came in torch 2.11
            return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
