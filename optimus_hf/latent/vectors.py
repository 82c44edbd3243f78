"""Users' vectors (tensors, arrays, lists) as checked tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

_KNOWN_WIDTHS = {
    384: " Vectors of 384 numbers from everyday-english need that model: open it with "
    'LatentSpace.from_pretrained("everyday-english"). Those of `embed` cannot be decoded.'
}


def as_tensor(vectors: Any, name: str) -> Tensor:
    """`vectors` as a floating-point tensor with at least one axis and only finite values."""
    if not isinstance(vectors, Tensor):
        try:
            vectors = _stacked(vectors)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(
                f"{name} must be a tensor, an array or equally long lists of numbers; got {type(vectors).__name__}. "
                "To turn sentences into vectors, encode them first."
            ) from error
    if vectors.ndim == 0:
        raise ValueError(f"{name} must be a vector; got a single number.")
    if not vectors.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinite values. Check how it was computed.")
    return vectors if vectors.is_floating_point() else vectors.float()


def _stacked(vectors: Any) -> Tensor:
    if isinstance(vectors, Iterator):
        vectors = list(vectors)
    if not isinstance(vectors, list | tuple) and (vectors := np.asarray(vectors)).dtype == object:
        vectors = vectors.tolist()  # a table's column, with a vector in each cell
    if isinstance(vectors, list | tuple) and vectors and all(isinstance(row, Tensor) for row in vectors):
        return torch.stack(list(vectors))
    return torch.from_numpy(np.array(vectors, order="C"))  # a copy: torch refuses reversed views


def as_latents(vectors: Any, latent_size: int, name: str = "latents") -> Tensor:
    """One latent or a batch of them, as `[n, latent_size]`."""
    tensor = as_tensor(vectors, name)
    if tensor.shape != (0,):
        check_latent_shape(tensor, latent_size, name)
    return tensor.reshape(-1, latent_size)


def check_latent_shape(tensor: Tensor, latent_size: int, name: str = "latents") -> None:
    if tensor.ndim not in (1, 2) or tensor.shape[-1] != latent_size:
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}, but this model's latent size is {latent_size}. "
            f"Pass [{latent_size}] or [n, {latent_size}] vectors encoded by this model."
            + _KNOWN_WIDTHS.get(tensor.shape[-1] if tensor.ndim in (1, 2) else 0, "")
        )
