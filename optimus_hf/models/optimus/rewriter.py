"""The rewriter: a small network that makes the edits that it was trained for in a wording's tokens.

It reads the whole sentence. For each kind of edit and each token it gives a shape: how many tokens go from there on,
and how many take their place. It then writes those, and keeps all the rest as it is.
"""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from .configuration_optimus import OptimusConfig
from .neighbours import Neighbours
from .typography import Typography

LONGEST = 4  # tokens that one change drops, or adds
SHAPES = (LONGEST + 1) ** 2  # numbered dropped * (LONGEST + 1) + added, so 0 changes nothing
_WIDTH, _WRITING = 192, 1024  # beside any but a tiny decoder
_DROPOUT = 0.1
# The chance of a change's words, under which it is not made. A word has one right form, but many opposites.
_GUESSED_FORM, _GUESSED_OPINION = 0.4, 0.03
# One change can turn an opinion as well as another, so the sentence is read again after each.
_OPINIONS, _PASSES = ("positive", "negative"), 8
_SHARPNESS = 20.0  # of a softmax over cosines


class Change(NamedTuple):
    start: int
    stop: int
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    tokens: Tensor  # [batch, length], padded with the end token, at least LONGEST + 1 times
    states: Tensor  # [batch, length, 2 * width]
    shapes: Tensor  # [batch, length, kinds, SHAPES], logits


class Rewriter(nn.Module):
    """It has no embeddings of its own: it reads and writes through the decoder's."""

    # The tokens that an opinion may be turned with. Among all, the nearest to an unusual word can be a slur.
    opinion_tokens: Tensor | None
    phrasebook: Tensor  # JSON, as bytes, so that it goes wherever the weights go. Only `vary` reads it.

    def __init__(self, config: OptimusConfig) -> None:
        super().__init__()
        hidden, kinds = config.decoder.hidden_size, len(config.rewrites or ())
        width, writing = min(_WIDTH, hidden), min(_WRITING, 2 * hidden)
        self.end_token = config.decoder.eos_token_id
        self.opinions = {kind for kind, name in enumerate(config.rewrites or ()) if name in _OPINIONS}
        self.typography = Typography(**config.typography or {})
        self.dropout = nn.Dropout(_DROPOUT)
        self.word = nn.Linear(hidden, width)
        self.reader = nn.LSTM(width, width, 2, batch_first=True, bidirectional=True)
        self.state = nn.Linear(3 * width, 2 * width)
        self.shapes = nn.Linear(2 * width, kinds * SHAPES)
        self.first = nn.Linear(hidden, writing, bias=False)
        self.context = nn.Linear(7 * width, writing)
        self.task = nn.Embedding(kinds + SHAPES + LONGEST, writing)
        self.aim = nn.Linear(writing, hidden + 2 * LONGEST)
        self.register_buffer("opinion_tokens", torch.arange(config.opinion_tokens) if config.opinion_tokens else None)
        size = config.phrasebook_bytes
        self.register_buffer("phrasebook", torch.zeros(size, dtype=torch.uint8) if size else None)

    def read(self, sentences: list[list[int]], neighbours: Neighbours) -> Reading:
        rows = [torch.tensor([*tokens, self.end_token]) for tokens in sentences]
        tokens = pad_sequence(rows, True, self.end_token).to(neighbours.weight.device)
        words = self.word(self._embedded(tokens, neighbours))
        if len(set(lengths := [len(row) for row in rows])) == 1:
            read, _ = self.reader(words)  # much quicker than packed rows
        else:
            packed, _ = self.reader(pack_padded_sequence(words, torch.tensor(lengths), True, enforce_sorted=False))
            read, _ = pad_packed_sequence(packed, True)
        states = F.gelu(self.state(self.dropout(torch.cat([words, read], 2))))
        shapes = self.shapes(states).float().unflatten(2, (-1, SHAPES))
        return Reading(F.pad(tokens, (0, LONGEST), value=self.end_token), states, shapes)

    def next_token(
        self, reading: Reading, tasks: Tensor, written: Tensor, neighbours: Neighbours, among: Tensor | None = None
    ) -> Tensor:
        """Logits for the whole vocabulary, or for the sorted tokens `among`, which include all of the sentences'.

        Args:
            tasks: `[n, 4]`: the row, the column, the kind and the shape of each change.
            written: `[n, LONGEST]`, its tokens so far, then −1.
        """
        rows, columns, kinds, shapes = tasks.unbind(1)
        offsets, count = torch.arange(LONGEST, device=tasks.device), reading.shapes.shape[2]
        ahead = reading.tokens[rows[:, None], columns[:, None] + offsets]
        dropped, step = shapes // (LONGEST + 1), (written >= 0).sum(1)
        last = written.gather(1, (step[:, None] - 1).clamp_min(0))[:, 0]
        own = self._embedded(ahead, neighbours)
        others = (own * (offsets < dropped[:, None])[..., None])[:, 1:].sum(1)
        before = self._embedded(last.clamp_min(0), neighbours) * (step > 0)[:, None]
        context = [reading.states[rows, columns], reading.states[rows, columns + dropped]]
        context += [self.word(vectors) for vectors in (others, before, own[:, 1])]
        task = self.task(torch.stack([kinds, count + shapes, count + SHAPES + step], 1)).sum(1)
        state = F.gelu(self.first(own[:, 0]) + self.context(self.dropout(torch.cat(context, 1))) + task)
        query, gates, bonuses = self.aim(state).float().split([own.shape[2], LONGEST, LONGEST], 1)
        # Another form of a word lies near that word, so a rare one is reached from its own embedding.
        query = query + _SHARPNESS * (gates[..., None] * neighbours.vectors(ahead)).sum(1)
        if among is None:
            return neighbours.likeness(query).scatter_add(1, ahead, _SHARPNESS * bonuses)
        logits = query @ neighbours.vectors(among).T
        return logits.scatter_add(1, torch.searchsorted(among, ahead), _SHARPNESS * bonuses)

    def _embedded(self, tokens: Tensor, neighbours: Neighbours) -> Tensor:
        vectors = neighbours.vectors(tokens)
        return (vectors * vectors.shape[-1] ** 0.5).to(self.word.weight.dtype)

    @torch.no_grad()
    def rewrite(
        self, sentences: list[list[int]], kinds: list[int], eagerness: list[float], neighbours: Neighbours
    ) -> list[list[int]]:
        """Each sentence with the likeliest edit of its kind. `eagerness`, in nats, adds to the odds of any change."""
        written, rows = list(map(self.typography.straightened, sentences)), list(range(len(sentences)))
        for turn in range(_PASSES):
            asked = [(kinds[row], eagerness[row] * (not turn)) for row in rows]
            found = self._changes([written[row] for row in rows], asked, neighbours)
            going = []
            for row, changes in zip(rows, found, strict=True):
                changes = [change for change in changes if self.typography.allows(written[row], *change)]
                is_stepwise = kinds[row] in self.opinions
                written[row] = changed(written[row], changes[:1] if is_stepwise else changes) or written[row]
                going += [row] * bool(is_stepwise and changes)
            if not (rows := going):
                break
        return list(map(self.typography.curled_like, written, sentences))

    def _changes(
        self, sentences: list[list[int]], asked: list[tuple[int, float]], neighbours: Neighbours
    ) -> list[list[Change]]:
        """For each sentence and its kind and eagerness, changes that do not overlap, the surest first."""
        reading, tasks = self.read(sentences, neighbours), []
        for row, (tokens, (kind, eagerness)) in enumerate(zip(sentences, asked, strict=True)):
            logits = reading.shapes[row, : len(tokens) + 1, kind].cpu()
            odds, shapes = logits[:, 1:].logsumexp(1) - logits[:, 0] + eagerness, (1 + logits[:, 1:].argmax(1)).tolist()
            taken: set[int] = set()
            for column in odds.argsort(descending=True, stable=True)[: int((odds > 0).sum())].tolist():
                stop = column + shapes[column] // (LONGEST + 1)
                if stop <= len(tokens) and not taken & (span := {column, *range(column, stop)}):
                    tasks.append((row, column, kind, shapes[column]))
                    taken |= span
        return self._write(reading, tasks, neighbours)

    def _write(
        self, reading: Reading, tasks: list[tuple[int, int, int, int]], neighbours: Neighbours
    ) -> list[list[Change]]:
        """Each row's changes, less those whose words are a guess."""
        asked = reading.tokens.new_tensor(tasks).view(-1, 4)
        written, chances = (
            torch.full((len(tasks), LONGEST), -1, device=asked.device),
            asked.new_ones(len(tasks)).float(),
        )
        for step in range(max((shape % (LONGEST + 1) for *_, shape in tasks), default=0)):
            going = asked[:, 3] % (LONGEST + 1) > step
            logits = self.next_token(reading, asked[going], written[going], neighbours)
            logits[:, self.end_token] = -torch.inf
            if self.opinion_tokens is not None:
                is_opinion = torch.isin(asked[going, 2], asked.new_tensor([*self.opinions]))
                logits += is_opinion[:, None] * logits.new_full(logits.shape[1:], -1e4).index_fill(
                    0, self.opinion_tokens, 0
                )
            best, written[going, step] = logits.softmax(1).max(1)
            chances[going] *= best
        found: list[list[Change]] = [[] for _ in reading.tokens]
        for (row, column, kind, shape), tokens, chance in zip(tasks, written.tolist(), chances.tolist(), strict=True):
            dropped, added = divmod(shape, LONGEST + 1)
            if chance >= (_GUESSED_OPINION if kind in self.opinions else _GUESSED_FORM):
                found[row].append(Change(column, column + dropped, tuple(tokens[:added])))
        return found

    @torch.no_grad()
    def chances_of_change(self, sentences: list[list[int]], neighbours: Neighbours) -> Tensor:
        """`[batch, length, kinds]`: that an edit of each kind starts at each token."""
        return 1 - self.read(sentences, neighbours).shapes.softmax(3)[..., 0].cpu()

    def phrases(self) -> dict[str, dict[str, float]]:
        """The phrasebook. For a lower-case phrase, those that can stand for it, each with how often it can."""
        return _parsed(self.phrasebook.cpu().numpy().tobytes())


_parsed = lru_cache(1)(json.loads)


def changed(tokens: list[int], changes: list[Change]) -> list[int]:
    """`changes` do not overlap."""
    result = list(tokens)
    for start, stop, new in sorted(changes, reverse=True):
        result[start:stop] = new
    return result
