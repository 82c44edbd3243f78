"""Opening a saved model of any architecture, together with its processor."""

import logging
import os
from typing import Any

import torch

from ..checks import check_choice
from ..cpu.switch import has_native_bf16
from ..saving.sources import HUB_OPTIONS, locate, read_vae_settings
from .adapter_folders import base_of
from .architecture import ARCHITECTURES, MODEL_TYPES, Architecture
from .base import TextVAE
from .processing import load_processor

logger = logging.getLogger(__name__)

DTYPES = ("float32", "bfloat16", "float16")


def load_pretrained(
    source: str | os.PathLike[str] | None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype = torch.float32,
    **hub_options: Any,
) -> tuple[TextVAE, Any]:
    device, dtype = checked_options(device, dtype, hub_options)
    source = locate(source)
    model_class, processor = architecture_of(source, **hub_options).model_class, load_processor(source, hub_options)
    model = model_class.from_pretrained(source, dtype=dtype, **hub_options)
    return model.to(device), processor


def checked_options(
    device: str | torch.device | None, dtype: str | torch.dtype, hub_options: dict[str, Any]
) -> tuple[torch.device, torch.dtype]:
    """The device and the dtype that a `from_pretrained` was asked for."""
    if unknown := sorted(hub_options.keys() - HUB_OPTIONS):
        raise ValueError(f"Unknown option {unknown[0]!r}. The Hub options are: {', '.join(HUB_OPTIONS)}.")
    dtype_name = str(dtype).removeprefix("torch.")
    check_choice("dtype", dtype_name, DTYPES)
    device = _resolve_device(device)
    if dtype_name == "bfloat16" and device.type == "cpu" and not has_native_bf16("cpu"):
        logger.warning("This processor has no x86 bfloat16 instructions, so float32 is likely to be faster.")
    return device, getattr(torch, dtype_name)


def architecture_of(source: str | os.PathLike[str] | None, **hub_options: Any) -> Architecture:
    base, options, _ = base_of(locate(source), hub_options)
    return ARCHITECTURES[MODEL_TYPES[read_vae_settings(base, MODEL_TYPES, **options)["model_type"]]]


def _resolve_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(f"There is no device {device!r} here. Use 'cpu', or leave the device out.") from error
