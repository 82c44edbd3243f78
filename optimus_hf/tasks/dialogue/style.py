"""The direction of a style, and how far the decoder's embeddings move along with it."""

import logging
import random
from typing import Any

import torch
from torch import Tensor

from ...space import LatentSpace
from ...training.arguments import VAETrainingArguments
from .contexts import context_latents
from .modeling import OptimusForDialogue
from .training import DialogueCollator

logger = logging.getLogger(__name__)

_EXAMPLES = 2000  # of responses, styled sentences and contexts each
_STEPS, _ROWS, _RATE = 24, 16, 0.08  # the rate is a share of the embeddings' deviation
_RIDGE = 0.1
_MAX_LEAK = 0.5  # the share of the style's shift that a typical context would get unasked
_CHARACTERS = 300  # of a styled sentence: a paragraph among them could exhaust the memory, once training is over


def fit_style(
    model: OptimusForDialogue,
    processor: Any,
    args: VAETrainingArguments,
    contexts: list[list[str]],
    responses: list[str],
    styled: list[str],
) -> None:
    """Set the model's direction. If z is added to the embeddings, also fit what a move along it adds to them.

    A new decoder is slow to learn that from the fusion loss alone, where few rows have a styled target.
    """
    direction = model.style_direction
    direction.copy_(LatentSpace(model, processor, quiet=True).direction(_thinned(responses), _thinned(styled)))
    if model.to_embedding is None:
        return
    some, size = _thinned(contexts), args.per_device_train_batch_size
    batches = (some[start : start + size] for start in range(0, len(some), size))
    with torch.no_grad():
        latents = torch.cat([context_latents(model, processor, batch) for batch in batches])
    measure = gauge(latents, direction)
    if not (latents @ measure).square().mean().sqrt() < _MAX_LEAK:
        logger.warning(
            "The style sentences differ too little from ordinary dialogue, so style will have little effect."
        )
        return
    # After a long turn, a sentence that is no reply to it would teach the decoder to ignore what it reads.
    brief = sorted(dict.fromkeys(turns[-1] for turns in contexts), key=len)[:_ROWS]
    shift = _likeliest_shift(model, processor, args, latents + direction, brief, styled)
    with torch.no_grad():
        model.to_embedding.weight += shift.outer(measure) / model.config.latent_scale


def gauge(latents: Tensor, direction: Tensor) -> Tensor:
    """The vector whose product with `direction` is 1, and with each of `latents` is as near 0 as a ridge allows."""
    moments = latents.T @ latents / len(latents)
    moments.diagonal().add_(_RIDGE * moments.diagonal().mean())
    solved = torch.linalg.solve(moments, direction)
    return solved / (solved @ direction)


def _likeliest_shift(
    model: Any, processor: Any, args: VAETrainingArguments, latents: Tensor, turns: list[str], styled: list[str]
) -> Tensor:
    """What to add to every embedding so that, under `latents`, styled sentences are likely replies to `turns`."""
    with torch.no_grad():  # not the layer's weights, since Gemma scales them
        embeddings = model.get_input_embeddings()(torch.arange(len(processor.tokenizer), device=model.device))
    collator, styled = DialogueCollator(model, processor, []), [text[:_CHARACTERS] for text in styled]
    shift, chance = torch.zeros_like(embeddings[0], requires_grad=True), random.Random(args.seed)
    optimizer = torch.optim.Adam([shift], _RATE * embeddings.std().item())
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _STEPS)
    rows = min(_ROWS, args.per_device_train_batch_size)
    trainable = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    with model.to_embedding.register_forward_hook(lambda _, __, added: added + shift):
        for _ in range(_STEPS):
            read = [[turn] for turn in chance.choices(turns, k=rows)]
            ids, labels = (each.to(model.device) for each in collator.prompted(read, chance.choices(styled, k=rows)))
            with torch.autocast(model.device.type, torch.bfloat16, enabled=bool(args.bf16)):
                nll = model(ids, labels=labels, latents=latents[chance.choices(range(len(latents)), k=rows)]).nll
            optimizer.zero_grad()
            (nll.sum() / (labels != -100).sum()).backward()
            optimizer.step()
            schedule.step()
    for weight in trainable:
        weight.requires_grad_(True)
    return shift.detach()


def _thinned(items: list[Any]) -> list[Any]:
    return items[:: 1 + len(items) // _EXAMPLES]
