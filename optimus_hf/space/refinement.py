"""Moving a latent until the decoder writes its sentence exactly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_integer
from ..models.base import TextVAE
from ..models.forms import folded
from ..models.inputs import Inputs
from ..models.modes import inference
from .batching import batches
from .gradients import differentiable, token_logits
from .runner import Runner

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


def encode(run: Runner, inputs: Inputs, budget: int) -> Tensor:
    """The posterior means, refined within `budget`, with a notice of the sentences that they will not give back."""
    latents = run.posterior(inputs).mean
    if run.model.config._has_wording:
        _warn_of_lost_tokens(run, inputs.texts)
        return latents
    run.warn_of_unknown_words(inputs)
    lost = _lost(run, inputs, latents, range(len(inputs))) if budget else []
    if lost and run.model.config.reads_latent:
        keys = inputs.keys()
        chosen = {keys[row]: row for row in lost}  # each different text is refined once
        rows = list(chosen.values())
        latents[rows] = refine_latents(run, inputs.take(rows), latents[rows], budget)
        latents[lost] = latents[[chosen[keys[row]] for row in lost]]
        lost = [] if run.quiet else _lost(run, inputs, latents, lost)
    if lost:
        run.warn(
            f"{len(lost):,} of {len(inputs):,} sentences still come back changed after refinement, such as "
            f"{inputs.texts[lost[0]][:60]!r}. More than {budget:,} steps (refine=N, --refine-steps N) may help."
        )
    return latents


def _lost(run: Runner, inputs: Inputs, latents: Tensor, rows: Sequence[int]) -> list[int]:
    """Those of `rows` whose latent does not decode to their text."""
    lengths, lost = run.processor.count_tokens(inputs.take(rows).texts), []
    for places in run.batches(lengths, "Checking"):
        batch = [rows[place] for place in places]
        some, room = inputs.take(batch), min(lengths[places[0]], run.model.max_decoder_tokens)
        written, _ = run.write(latents[batch], condition=some.conditions, do_sample=False, max_new_tokens=room)
        wanted = map(folded, some.texts) if some.conditions else some.texts
        lost += [row for row, ours, theirs in zip(batch, written, wanted, strict=True) if ours != theirs]
    return sorted(lost)


def _warn_of_lost_tokens(run: Runner, texts: list[str]) -> None:
    """A wording loses nothing unless a sentence outruns it, or the tokenizer itself changes the text."""
    if run.quiet or not texts:
        return
    capacity, pieces = run.model.config.wording_tokens, run.processor._pieces(texts)
    kept = run.processor.batch_decode([tokens[:capacity] for tokens in pieces], skip_special_tokens=True)
    if lost := [row for row, text in enumerate(texts) if kept[row] != text]:
        cause = f"A vector stores only the first {capacity} tokens: split longer text into sentences."
        run.warn(
            f"{len(lost):,} of {len(texts):,} sentences will come back changed, such as {texts[lost[0]][:60]!r}. "
            + (cause if len(pieces[lost[0]]) > capacity else "The decoder's tokenizer cannot write it.")
        )


def refine_latents(run: Runner, inputs: Inputs, latents: Tensor, budget: int) -> Tensor:
    """For each text, a latent near its row of `latents` that decodes to it, or else the best one within the budget."""
    size = max(1, run.batch_size // (8 if run.model.device.type == "cpu" else 2))  # a CPU pays for padding
    count, hidden = len(inputs), run.quiet or not run.bars
    bar = tqdm(total=count, desc="Refining", unit=" sentences", disable=hidden, leave=count > size, miniters=0)
    with bar, inference(run.model), differentiable(run.model) as model:
        refined = latents.clone()
        for rows in batches(run.processor.count_tokens(inputs.texts), size):
            batch = inputs.take(rows).batch(run.processor).to(model.device)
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
