"""Decoding a moved latent while keeping the wording of the sentence that it came from."""

from typing import Any

import torch
from torch import Tensor

from ..models.inputs import Inputs
from ..models.optimus.decoding import Nudge
from ..space import LatentSpace
from ..space.runner import LENGTH_OPTIONS

_EXTRA_TOKENS = 12  # room beyond the longest source


class FollowSource(Nudge):
    """Adds `bonus` to the logit of each token that follows the last one written, anywhere in that row's source.

    A pair of tokens that was written already earns nothing more, or a repeated word would start a loop.
    """

    def __init__(self, input_ids: Tensor, attention_mask: Tensor, bonus: float) -> None:
        self.before, self.after = input_ids[:, :-1], input_ids[:, 1:]
        self.is_text = attention_mask[:, 1:].bool()
        self.bonus = bonus

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # Beams and several results for a row are consecutive.
        rows = torch.arange(len(self.before), device=scores.device).repeat_interleave(len(scores) // len(self.before))
        before, after = self.before[rows], self.after[rows]
        used = (input_ids[:, :-1, None] == before[:, None]) & (input_ids[:, 1:, None] == after[:, None])
        follows = (before == input_ids[:, -1:]) & self.is_text[rows] & ~used.any(1)
        return scores + torch.zeros_like(scores).scatter_reduce_(1, after, self.bonus * follows.to(scores), "amax")


def rewrite(
    space: LatentSpace, sources: list[str], latents: Tensor, bonus: float, generate_kwargs: dict[str, Any]
) -> list[str]:
    """One sentence for each latent, with `FollowSource` on its source, unless the latent has a wording to follow."""
    is_blank = ~latents[:, space.model.config.learned_size :].any(1)
    if not is_blank.any():
        return space._run.decode_near(Inputs(sources), latents, **generate_kwargs) if sources else []

    def follow(rows: list[int]) -> FollowSource:
        batch = space.processor([sources[row] for row in rows], return_tensors="pt").to(space.model.device)
        followed = batch["attention_mask"] * is_blank[rows, None].to(space.model.device)
        return FollowSource(batch["input_ids"], followed, bonus)

    options: dict[str, Any] = generate_kwargs | {"_steering": follow}
    if not options.keys() & LENGTH_OPTIONS:
        longest = max(space.processor.count_tokens(sources))
        options["max_new_tokens"] = min(longest + _EXTRA_TOKENS, space.model.max_decoder_tokens)
    return space.decode(latents, **options)
