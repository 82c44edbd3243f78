"""What `generate` must be told, or spared, when it writes from a latent."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ..checks import NotFiniteError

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


class RefuseOverflow(LogitsProcessor):
    """Greedy search would take a NaN for the first token of the vocabulary, and write that without a word."""

    def __init__(self) -> None:
        self._first = True

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # Looking waits for an accelerator. The latent and nearly all the weights already shape the first token.
        if (self._first or scores.is_cpu) and not (scores.amax(1) < torch.inf).all():
            raise NotFiniteError("predictions", of_a_latent=True)
        self._first = False
        return scores
