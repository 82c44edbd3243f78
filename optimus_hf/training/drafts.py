"""What the editor trains on: changed copies of each sentence, and the move that leads from each back to it."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..latent.posterior import Posterior
from ..latent.wording import EMPTY, UNMOVED, Wording
from ..models.optimus.neighbours import Neighbours
from .english_edits import CONTRASTS, EnglishEdits

_WORD_STARTS = ("Ġ", "▁")  # how byte-level and SentencePiece vocabularies write a space
_KINDS = {"words": 0.72, "span": 0.12, "unrelated": 0.08, "unchanged": 0.08}
_CHANGES = {"similar": 0.55, "other": 0.1, "drop": 0.2, "add": 0.15}
_SPARED = 0.15  # how often names, numbers and pieces of words change, beside a plain word
_SHARED_MOVES = 0.75  # of the drafts made by a rule
_SCALES = (0.7, 3.0)  # of a move: a user's direction was measured on other sentences, of other lengths
_NOISE = 0.6  # at most, beside the move itself
_IDLE_NOISE = 0.6  # at most, on an unchanged draft. A posterior's deviation is about this.


@dataclass(frozen=True)
class _Draft:
    row: int
    text: str
    sign: int = 0  # which way a rule was applied, or 0 for random changes


class Drafts:
    """Each sentence gets one draft by random changes, and one more by the batch's rule of English, if that applies.

    It draws on torch's global random state, which a checkpoint restores.
    """

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        vocabulary = processor.tokenizer.get_vocab()
        self._starts = {number: token[1:] for token, number in vocabulary.items() if token.startswith(_WORD_STARTS)}
        self._pieces = {number for token, number in vocabulary.items() if token.isalnum()} - self._starts.keys()
        self._english = EnglishEdits(set(self._starts.values()))

    def __call__(
        self, sentences: list[list[int]], neighbours: Neighbours, encode: Callable[..., Posterior]
    ) -> tuple[Tensor, Wording]:
        """The row that each draft belongs to, and the drafts. `encode` gives the learned part's posterior."""
        chance = random.Random(int(torch.randint(2**62, ())))
        device = neighbours.weight.device
        used = sorted({token for tokens in sentences for token in tokens})
        similar = dict(zip(used, neighbours.of(torch.tensor(used, device=device)).tolist(), strict=True))
        texts = [self._text(tokens) for tokens in sentences]
        drafts = [
            _Draft(row, self._text(self._damage(row, sentences, similar, chance))) for row in range(len(sentences))
        ]
        drafts += self._by_rule(texts, chance)
        texts = self._readable([*texts, *(draft.text for draft in drafts)])
        batch = self.processor(texts, return_tensors="pt").to(device)
        rows = torch.tensor([draft.row for draft in drafts], device=device)
        means = encode(batch["encoder_input_ids"], batch["encoder_attention_mask"]).mean
        moves = _as_users_give(means[rows] - means[len(sentences) :], [draft.sign for draft in drafts])
        ids, mask = batch["input_ids"][len(sentences) :], batch["attention_mask"][len(sentences) :]
        return rows, Wording(ids[:, 1:-1].masked_fill(mask[:, 2:] == 0, EMPTY), moves)

    def _text(self, tokens: list[int]) -> str:
        return self.processor.decode(tokens, skip_special_tokens=True) or "."

    def _readable(self, texts: list[str]) -> list[str]:
        """A change can take a sentence past the processor's limit. Its first character then stands in."""
        lengths = zip(texts, self.processor.count_tokens(texts), strict=True)
        return [text if length <= self.processor.max_length else text[0] for text, length in lengths]

    def _by_rule(self, texts: list[str], chance: random.Random) -> list[_Draft]:
        ((one, other),) = chance.choices(list(CONTRASTS), list(CONTRASTS.values()))
        drafts = []
        for row, text in enumerate(texts):
            ways = [_Draft(row, self._english.change(text, other, one), 1)]
            ways.append(_Draft(row, self._english.change(text, one, other), -1))
            # A sentence with both sides in it would teach the editor to leave some words out of an edit.
            if len(changed := [draft for draft in ways if draft.text != text]) == 1:
                drafts += changed
        return drafts

    def _damage(
        self, row: int, sentences: list[list[int]], similar: dict[int, list[int]], chance: random.Random
    ) -> list[int]:
        tokens, other = list(sentences[row]), sentences[row - 1]
        (kind,) = chance.choices(list(_KINDS), list(_KINDS.values()))
        if kind in ("unchanged", "unrelated"):
            return tokens if kind == "unchanged" else other
        if kind == "span":
            (start, end), (first, last) = (sorted(chance.choices(range(len(t) + 1), k=2)) for t in (tokens, other))
            return tokens[:start] + other[first:last] + tokens[end:]
        weights = [1 if self._is_plain(tokens, place) else _SPARED for place in range(len(tokens))]
        words = [token for place, token in enumerate(other) if self._is_plain(other, place)] or other
        places = set(chance.choices(range(len(tokens)), weights, k=chance.choice((1, 1, 2, 2, 3, 4))))
        for place in sorted(places, reverse=True):
            token = tokens[place]
            alike = [near for near in similar[token] if self._look_alike(near, token)] or similar[token]
            ways = {
                "similar": [alike[int(len(alike) * chance.random() ** 1.5)]],
                "other": [chance.choice(words)],
                "drop": [],
                "add": [chance.choice(words), token],
            }
            tokens[place : place + 1] = ways[chance.choices(list(_CHANGES), list(_CHANGES.values()))[0]]
        return tokens

    def _is_plain(self, tokens: list[int], place: int) -> bool:
        """Whether this token is a whole word, and neither a name nor a number."""
        word = self._starts.get(tokens[place], "")
        continued = place + 1 < len(tokens) and tokens[place + 1] in self._pieces
        return word.isalpha() and (word.islower() or not place) and not continued

    def _look_alike(self, one: int, other: int) -> bool:
        """Two words with the same capital or none. A change of case alone is lost on an uncased encoder."""
        first, second = self._starts.get(one, ""), self._starts.get(other, "")
        return bool(first and second) and first.islower() == second.islower()


def _as_users_give(moves: Tensor, signs: list[int]) -> Tensor:
    """A user's direction is a mean over other sentences' moves, so a draft's own exact move would be too easy."""
    sign = moves.new_tensor(signs)[:, None]
    shared = sign * (sign * moves).sum(0) / sign.abs().sum().clamp_min(1)
    draws = torch.rand(4, len(moves), 1, device=moves.device)
    moves = torch.where((sign != 0) & (draws[0] < _SHARED_MOVES), shared, moves)
    moves = moves * _SCALES[0] * (_SCALES[1] / _SCALES[0]) ** draws[1]
    size = moves.square().mean(1, keepdim=True).sqrt()
    noise = torch.where(size > UNMOVED, _NOISE * size * draws[2], 2 * UNMOVED + _IDLE_NOISE * draws[3] ** 2)
    return moves + noise * torch.randn_like(moves)
