"""Where bfloat16 pays."""

import torch


def has_native_bf16(device_type: str) -> bool:
    """Emulated bfloat16 is several times slower than float32, so only real instructions count."""
    if device_type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
