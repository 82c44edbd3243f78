"""The arguments of transformers' `generate` and `forward` that cannot work with a latent, refused by name."""

from collections.abc import Callable, Mapping
from typing import Any

from transformers import Cache

_RUNS_WITHOUT = "it runs the decoder without the latent"
_DRAFTS = "its drafts would be written without the latent"
_OFF_THE_HUB = "transformers keeps that search on the Hub, in code that knows no latent"
# Each with the value that turns it off, beside None, and the reason.
_CANNOT_WORK: dict[str, tuple[Any, str]] = {
    "guidance_scale": (1, _RUNS_WITHOUT),
    "negative_prompt_ids": (None, _RUNS_WITHOUT),
    "negative_prompt_attention_mask": (None, _RUNS_WITHOUT),
    "token_healing": (False, _RUNS_WITHOUT),
    "assistant_model": (None, _DRAFTS),
    "assistant_early_exit": (None, _DRAFTS),
    "use_mtp": (False, _DRAFTS),
    "prompt_lookup_num_tokens": (None, "transformers 5.17 then takes the start token for the end, and writes nothing"),
    "penalty_alpha": (0, _OFF_THE_HUB),
    "dola_layers": (None, _OFF_THE_HUB),
    "num_beam_groups": (1, _OFF_THE_HUB),
    "constraints": (None, _OFF_THE_HUB),
    "force_words_ids": (None, _OFF_THE_HUB),
    "inputs_embeds": (None, "the decoder adds the latent to embeddings of its own, so give input_ids"),
}


def check_works_with_a_latent(setting: Callable[[str], Any]) -> None:
    """`setting` gives the value of an argument of `generate`, or None."""
    for name, (off, reason) in _CANNOT_WORK.items():
        if (value := setting(name)) is not None and (off is None or value != off):
            raise ValueError(f"{name} cannot work with a latent: {reason}. Leave it out.")
    if setting("cache_implementation") == "paged":
        raise ValueError(f"cache_implementation='paged' cannot work with a latent: {_RUNS_WITHOUT}. Leave it out.")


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
