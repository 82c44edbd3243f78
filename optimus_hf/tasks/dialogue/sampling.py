"""Drawing replies. Nucleus sampling here sorts no vocabulary, which on a CPU costs more than a small decoder does."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.generation.utils import ALL_CACHE_NAMES

from ...models.base import RefuseOverflow
from ...models.optimus.decoding import Decoding, cache_in


class Candidate(NamedTuple):
    text: str
    surprisal: float  # nats a token
    is_cut: bool


class Replies:
    """Draws replies of up to `length` tokens to contexts that have these `prompts` and `latents`."""

    def __init__(
        self, model: Any, processor: Any, prompts: list[list[int]], latents: Tensor, top_p: float, length: int
    ) -> None:
        self.model, self.processor, self.prompts, self.latents = model, processor, prompts, latents
        self.top_p, self.length, self.end = top_p, length, processor.tokenizer.eos_token_id

    def draw(self, contexts: Sequence[int], seeds: Sequence[int]) -> list[Candidate]:
        """One reply to each of the numbered `contexts`. Those to the same context share a reading of its prompt."""
        device, check = self.model.device, RefuseOverflow()
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        used, copies = torch.tensor(contexts, device=device).unique(return_inverse=True)
        ids = pad_sequence([used.new_tensor(self.prompts[row]) for row in used.tolist()], True, -1, "left")
        mask = (ids >= 0).long()
        options: dict[str, Any] = {"logits_to_keep": 1, "use_cache": True, "return_dict": True}
        output = self.model(
            ids.clamp_min(0), mask, (mask.cumsum(1) - 1).clamp_min(0), latents=self.latents[used], **options
        )
        cache: Any = cache_in(output)
        cache.reorder_cache(copies)
        state, mask, logits = Decoding(self.end, restores=False), mask[copies], output.logits[copies, -1]
        options |= {ALL_CACHE_NAMES[0]: cache, "latents": self.latents[used[copies]], "_decoding": state}
        logits[:, self.end] = -torch.inf  # no reply is empty

        written, nats = torch.full((len(seeds), self.length), self.end, device=device), torch.zeros(len(seeds))
        going = torch.ones(len(seeds), dtype=torch.bool)
        for place in range(self.length):
            chances = check(ids, logits).float().softmax(1)
            drawn = draw_from_nucleus(chances, self.top_p, list(compress(generators, going.tolist())))
            written[going, place] = drawn
            nats[going] -= chances.gather(1, drawn[:, None])[:, 0].log().cpu()
            going = written[:, place].cpu() != self.end
            if place + 1 == self.length or not going.any():
                break
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)
            logits = self.model(written[:, place, None], mask, mask.sum(1, keepdim=True) - 1, **options).logits[:, -1]
        tokens = (written != self.end).sum(1).cpu() + ~going
        texts = self.processor.batch_decode(written, skip_special_tokens=True)
        if self.model.config.names_speakers:
            whole, texts = texts, list(map(own_turn, texts))
            going &= torch.tensor([text == full for text, full in zip(texts, whole, strict=True)])
        return list(map(Candidate, texts, (nats / tokens).tolist(), going.tolist()))


def own_turn(text: str) -> str:
    """Up to where the decoder goes on to write the next speaker's line, if it does."""
    return re.split(r"(?:^|\n)\s*[AB]:", text)[0].rstrip()


def draw_from_nucleus(chances: Tensor, top_p: float, generators: Sequence[torch.Generator]) -> Tensor:
    """One token for each row. A draw from outside the nucleus is made again, among the likelier tokens only."""
    totals = chances.cumsum(1)
    shares = torch.stack([torch.rand(1, generator=generator) for generator in generators]).to(totals)
    points = (1 - shares) * totals[:, -1:]  # never 0, which could find a token with no chance
    tokens = torch.searchsorted(totals, points).clamp(max=chances.shape[1] - 1)
    likelier = chances.where(chances > chances.gather(1, tokens), 0.0)
    tokens, outside = tokens[:, 0], likelier.sum(1) > top_p
    if again := list(compress(generators, outside.tolist())):
        tokens[outside] = draw_from_nucleus(likelier[outside], top_p, again)
    return tokens
