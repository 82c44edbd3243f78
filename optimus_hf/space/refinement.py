"""Moving a latent until the decoder writes its sentence exactly."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_integer
from ..models.base import TextVAE
from .batching import batches
from .gradients import differentiable, token_logits

DEFAULT_BUDGET = 50
MAX_BUDGET = 10_000

_RATE = 0.15
_BETAS = (0.7, 0.95)
_PULL = 0.02  # towards the encoder's mean
_LEAD = 0.25  # in nats: enough that another batch, or a vector kept in float16, gives the same tokens


def budget_of(refine: Any, name: str = "refine") -> int:
    """The most gradient steps for a sentence: `refine` is True, False or that number."""
    if isinstance(refine, bool):
        return DEFAULT_BUDGET if refine else 0
    check_integer(f"{name}, unless True or False,", refine, 0, MAX_BUDGET)
    return int(refine)


def refine_latents(
    model: TextVAE, processor: Any, texts: list[str], latents: Tensor, budget: int, batch_size: int, quiet: bool
) -> Tensor:
    """For each text, a latent near its row of `latents` that decodes to it, or else the best one within the budget."""
    size = max(1, batch_size // 8 if model.device.type == "cpu" else batch_size // 2)  # a CPU pays for padding
    bar = tqdm(total=len(texts), desc="Refining", unit=" sentences", disable=quiet, leave=len(texts) > size, miniters=0)
    with bar, differentiable(model) as model:
        refined = latents.clone()
        for rows in batches(processor.count_tokens(texts), size):
            batch = processor([texts[row] for row in rows], return_tensors="pt").to(model.device)
            refined[rows] = _descend(model, batch, refined[rows].to(model.device), budget, bar.update).cpu()
    return refined


def _descend(
    model: TextVAE, batch: Mapping[str, Tensor], start: Tensor, budget: int, report: Callable[[int], Any]
) -> Tensor:
    """Adam on each row's loss. A row leaves the batch once each of its tokens leads all others by `_LEAD`."""
    shift = torch.zeros_like(start, requires_grad=True)
    scale = start.square().mean(1, keepdim=True).sqrt().clamp_min(1)  # an autoencoder's latents can be of any size
    optimizer = torch.optim.Adam([shift], _RATE, _BETAS)
    best, least = start.clone(), start.new_full((len(start),), torch.inf)
    rows = torch.arange(len(start), device=start.device)
    for step in range(budget + 1):
        latents = (start + scale * shift)[rows]
        true, rivals, is_text = token_logits(model, {name: value[rows] for name, value in batch.items()}, latents)
        losses = (F.softplus(rivals.logsumexp(2) - true) * is_text).sum(1)
        with torch.no_grad():
            leads = (true - rivals.amax(2)).masked_fill(~is_text, torch.inf)
            done = leads.amin(1) >= _LEAD
            better = done | (losses < least[rows])
            best[rows[better]], least[rows[better]] = latents[better], losses[better]
        if step == budget or done.all():
            break
        (shift.grad,) = torch.autograd.grad(losses.sum() + _PULL * shift.square().sum(), shift)
        optimizer.step()
        rows = rows[~done]
        report(int(done.sum()))
    report(len(rows))
    return best
