"""How much arithmetic a job needs, and how much the machine can do."""

import time
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from optimus_hf.cpu.linear import onednn_computes, onednn_linear

_SIZES = (512, 1024, 2048, 4096, 8192)
_LONG_ENOUGH = 0.1  # seconds for one product


def useful_operations(model: Any, processor: Any, task: dict[str, Any]) -> float:
    """Multiplications and additions in the backbones' linear layers, for real tokens only.

    Padding, prefixes read again and logits that nothing scores are not useful, so all contenders share this count.
    """
    encoder, decoder = _matrix_weights(model.encoder.encoder), _matrix_weights(model.decoder.base_model.h)
    decoder += model.decoder.get_output_embeddings().weight.numel()
    read = written = 0
    if "sentences" in task:
        batch = processor(task["sentences"], padding=False)
        read, written = sum(map(len, batch["encoder_input_ids"])), sum(len(row) - 1 for row in batch["labels"])
    generated = (task.get("latents") or task.get("steps") or 0) * task.get("tokens", 0)
    encoder_passes, decoder_passes = {
        "train": (3 * read, 3 * written),  # forward, then the gradients of inputs and of weights
        "train_frozen": (read, 2 * written),
        "encode": (read, 0),
        "decode": (0, generated),
        "interpolate": (read, generated),
        "likelihood": (read, written * task.get("samples", 0)),
    }[task["job"]]
    return 2.0 * (encoder * encoder_passes + decoder * decoder_passes)


def _matrix_weights(layers: nn.Module) -> int:
    return sum(weights.numel() for weights in layers.parameters() if weights.ndim == 2)


@torch.no_grad()
def matmul_peak(device: str, dtype: str) -> float:
    """The most operations a second in a product of square matrices, by any of torch's kernels."""
    best = 0.0
    for size in _SIZES:
        matrix = torch.randn(size, size, device=device).to(getattr(torch, dtype))
        kernels = [lambda matrix=matrix: F.linear(matrix, matrix)]
        if onednn_computes(matrix):
            kernels.append(lambda matrix=matrix: onednn_linear(matrix, matrix))
        seconds = min(_seconds(kernel, device) for kernel in kernels for _ in range(20))
        best = max(best, 2 * size**3 / seconds)
        if seconds > _LONG_ENOUGH:
            break
    return best


def _seconds(kernel: Any, device: str) -> float:
    start = time.perf_counter()
    kernel()
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start
