"""The arguments that transformers' models take, and a text VAE's `forward` cannot honour."""

from collections.abc import Mapping
from typing import Any

from transformers import Cache


def refuse_options(options: Mapping[str, Any], reason: str, *names: str) -> None:
    for name in names:
        if options.get(name) is not None and options[name] is not False:
            raise ValueError(f"{name} cannot be used: {reason}. Leave it out.")


def check_forward_options(options: Mapping[str, Any], scores: bool, logits_to_keep: Any) -> None:
    """`scores` is whether the call has labels."""
    refuse_options(options, "the decoder embeds input_ids itself, to join the latent to them", "inputs_embeds")
    if scores:
        caches = [name for name, value in options.items() if isinstance(value, Cache)]
        kept = {"logits_to_keep": None if isinstance(logits_to_keep, int) and not logits_to_keep else logits_to_keep}
        reason = "with labels, whole sentences are scored, and neither logits nor a cache is returned"
        refuse_options({**options, **kept}, reason, *caches, "logits_to_keep")


def check_gives_attentions(backbone: Any, options: Mapping[str, Any]) -> None:
    if backbone.config._attn_implementation != "eager":
        reason = (
            "only attn_implementation='eager' keeps the weights, and a decoder with memory slots has its own kernel"
        )
        refuse_options(options, reason, "output_attentions")
