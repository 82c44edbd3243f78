"""Trying a backbone on a few tokens, to refuse at once one that would train to wrong results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from ..modes import inference
from .backbones import NO_MEMORY, refuse, vocabulary_head
from .injection import LatentMemory
from .pooling import pooled_features

logger = logging.getLogger(__name__)

_IDS = [[5, 6, 7, 8], [5, 6, 7, 9]]


def try_backbones(encoder: Any, pooling: str | None, decoder: Any, memory: LatentMemory | None) -> None:
    """It changes no weight, gradient or mode, and leaves torch's random state as it was."""
    weight = decoder.get_input_embeddings().weight
    if weight.is_meta or weight.is_inference() or not weight.numel():  # about to be loaded, or sharded
        return
    with torch.random.fork_rng(devices=[]), inference(encoder, decoder), torch.enable_grad():
        _try_encoder(encoder, pooling)
        _try_decoder(decoder, memory)


def _try_encoder(encoder: Any, pooling: str | None) -> None:
    with _failing_as("encoder", encoder, "it gives no hidden states for token ids"):
        ids = torch.tensor(_IDS, device=encoder.device) % encoder.get_input_embeddings().weight.shape[0]
        features, _ = pooled_features(encoder, pooling, ids, ids == ids.flip(0))  # what differs is masked
        features = features.view(len(ids), encoder.config.hidden_size)
    _check_all_used("encoder", encoder, features)
    if not _agree(*features):
        logger.warning(f"A {encoder.config.model_type} encoder reads padding, so a code will vary with its batch.")


def _try_decoder(decoder: Any, memory: LatentMemory | None) -> None:
    """Gradients say exactly what reaches what, where outputs would differ by rounding in any case."""
    kind, slots = decoder.config.model_type, None
    ids = torch.tensor(_IDS[:1], device=decoder.device) % decoder.config.vocab_size
    inputs: dict[str, Any] = {
        "attention_mask": torch.ones_like(ids),
        "position_ids": torch.ones_like(ids).cumsum(1) - 1,
    }
    embeds = decoder.get_input_embeddings()(ids)
    sources = [embeds.requires_grad_()]
    if memory is not None:
        slots = embeds.new_ones(1, memory.linear.out_features, requires_grad=True)
        inputs["latent_memory"], sources = memory.by_layer(slots), [embeds, slots]
    with _failing_as("decoder", decoder, NO_MEMORY if memory else "it cannot be run on embeddings"):
        hidden = decoder.base_model(inputs_embeds=embeds, use_cache=False, **inputs).last_hidden_state
        logits = vocabulary_head(decoder)(hidden)
        with torch.no_grad():
            own = decoder(ids, use_cache=True, return_dict=True, **inputs)
        by_token, *by_slots = torch.autograd.grad(logits[0, 1, 0], sources, allow_unused=True)
    if any(gradient is None for gradient in by_slots):
        refuse("decoder", kind, NO_MEMORY)
    if by_token is None or not _agree(logits, own.logits):
        refuse("decoder", kind, "it does more than embed tokens, run its layers and project onto the vocabulary")
    if (by_token[0, 2:].abs() > 0).any():
        refuse("decoder", kind, "it sees the tokens that it is to predict")
    if not any(isinstance(own.get(name), Cache) for name in ("cache", "past_key_values")):
        refuse("decoder", kind, "it does not keep its state in the cache that generate gives it")
    _check_all_used("decoder", decoder, logits)


@contextmanager
def _failing_as(role: str, backbone: Any, reason: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        refuse(role, backbone.config.model_type, f"{reason} ({type(error).__name__}: {error})")


def _agree(first: Tensor, second: Tensor) -> bool:
    tolerance = max(1e-3, 4 * torch.finfo(first.dtype).eps)
    return first.shape == second.shape and not ((first - second).abs() > tolerance * first.abs().max()).any()


def _check_all_used(role: str, backbone: Any, output: Tensor) -> None:
    """By a walk over the graph, since a backward pass would hold a gradient for every weight."""
    nodes: set[Any] = set()
    waiting: list[Any] = [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    used = {id(getattr(node, "variable", None)) for node in nodes}
    if unused := [name for name, each in backbone.named_parameters() if each.requires_grad and id(each) not in used]:
        reason = (
            f"it never reads {len(unused)} of its weights, such as {unused[0]}, and distributed training would fail"
        )
        refuse(role, backbone.config.model_type, reason)
