"""Paths between two latents."""

from typing import Any

import torch
from torch import Tensor

from ..checks import check_choice, check_integer
from .vectors import as_tensor

METHODS = ("linear", "spherical")


def interpolate(start: Any, end: Any, steps: int = 7, method: str = "linear") -> Tensor:
    """`steps` evenly spaced points from `start` to `end`, both included: `[steps, latent]`.

    Args:
        start, end: tensors or arrays, `[latent]`. Batches `[n, latent]` give `[steps, n, latent]`.
        steps: at least 2.
        method: `"linear"` follows the straight line. `"spherical"` turns at a constant rate while the length changes
            linearly, so it avoids the dip in length halfway along the line. Where no plane of rotation is defined
            (parallel, opposite or zero vectors), it follows the line.
    """
    check_choice("method", method, METHODS)
    check_integer("steps", steps, 2)
    start, end = as_tensor(start, "start"), as_tensor(end, "end")
    if start.shape != end.shape:
        raise ValueError(
            f"start has shape {list(start.shape)} and end has shape {list(end.shape)}. "
            "Pass two latents of the same model."
        )
    dtype = torch.promote_types(start.dtype, end.dtype)
    working = torch.promote_types(dtype, torch.float32)
    start, end = start.to(working), end.to(start.device, working)
    t = torch.linspace(0, 1, steps, device=start.device, dtype=working)[1:-1].view(-1, *[1] * start.ndim)
    inner = _spherical(start, end, t) if method == "spherical" else torch.lerp(start, end, t)
    return torch.cat([start[None], inner, end[None]]).to(dtype)


def _spherical(start: Tensor, end: Tensor, t: Tensor) -> Tensor:
    start_norm, end_norm = start.norm(dim=-1, keepdim=True), end.norm(dim=-1, keepdim=True)
    a, b = start / start_norm.clamp_min(1e-12), end / end_norm.clamp_min(1e-12)
    # Unlike acos(a·b), this keeps its precision near 0 and π.
    angle = 2 * torch.atan2((a - b).norm(dim=-1, keepdim=True), (a + b).norm(dim=-1, keepdim=True))
    direction = (((1 - t) * angle).sin() * a + (t * angle).sin() * b) / angle.sin().clamp_min(1e-4)
    has_plane = (angle.sin() > 1e-4) & (start_norm > 0) & (end_norm > 0)
    return torch.where(has_plane, direction * torch.lerp(start_norm, end_norm, t), torch.lerp(start, end, t))
