"""The editor: it turns the decoder's prediction of the next token into one that follows a latent's wording.

The decoder reads the learned part alone, as in a plain model. The editor takes the wording as a draft. At each token it
chooses among a few candidates, by how the latent has been moved, or leaves the choice to the decoder. No gradient flows
from it into the VAE.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...latent.alignment import align
from ...latent.wording import EMPTY, Wording
from .configuration_optimus import OptimusConfig
from .neighbours import NEIGHBOURS, Neighbours

_COPIED = (0, 1, 2, -1)  # the draft's tokens, from the next one. The one before may have been passed by mistake.
_FEW_NEIGHBOURS = 4  # of the tokens on either side of the next one, beside all of its own
_LIKELY = 6  # the decoder's own best tokens
_SUGGESTED = 6  # the tokens that the move points at
_CANDIDATES = len(_COPIED) + NEIGHBOURS + 2 * _FEW_NEIGHBOURS + _LIKELY + _SUGGESTED
_TOKEN, _STATE = 96, 256  # widths, beside any but a tiny decoder
_TRAITS = 6  # numbers that describe a candidate
_PROGRESS = 5  # numbers that describe a place
_TYPICAL_MOVE = 0.25  # a root mean square
_REPEAT = 10.0  # in nats
_CERTAIN = 30.0  # in nats, the lead of the draft's next token in an unmoved latent


@dataclass(frozen=True)
class Draft:
    """Wordings, with what the editor reads of their moves. None of it changes as a sentence is written."""

    wording: Wording
    wanted: Tensor  # [batch, hidden]: towards the embeddings of the tokens that a move adds, away from those it drops
    suggested: Tensor  # [batch, _SUGGESTED], the tokens nearest to that

    def select(self, rows: Tensor) -> "Draft":
        return Draft(self.wording.select(rows), self.wanted[rows], self.suggested[rows])


@dataclass(frozen=True)
class Prediction:
    """The decoder's, at some places of a batch."""

    hidden: Tensor  # [places, hidden]
    logits: Tensor  # [places, vocabulary]
    tokens: Tensor | None = None  # sorted, those that the logits are for, if not the whole vocabulary

    def columns(self, tokens: Tensor) -> Tensor:
        return tokens if self.tokens is None else torch.searchsorted(self.tokens, tokens)

    def likeliest(self, count: int) -> Tensor:
        columns = self.logits.topk(count).indices
        return columns if self.tokens is None else self.tokens[columns]


@dataclass(frozen=True)
class Choices:
    """A mixture of single tokens and, last among the `weights`, the decoder's own distribution."""

    tokens: Tensor  # [places, candidates]
    weights: Tensor  # [places, candidates + 1], logarithms

    def log_probability(self, tokens: Tensor, decoders: Tensor) -> Tensor:
        """Of `tokens` `[places, k]`, whose log probabilities under the decoder are `decoders`."""
        chosen = self.weights[:, None, :-1].masked_fill(self.tokens[:, None] != tokens[..., None], -torch.inf)
        return torch.cat([chosen, (self.weights[:, -1:] + decoders)[..., None]], 2).logsumexp(2)

    def log_probabilities(self, prediction: Prediction) -> Tensor:
        """Of every token that `prediction` has a logit for."""
        decoders, columns = prediction.logits.float().log_softmax(1), prediction.columns(self.tokens)
        ours = self.log_probability(self.tokens, decoders.gather(1, columns))
        return (decoders + self.weights[:, -1:]).scatter(1, columns, ours)


class Editor(nn.Module):
    """Scores each candidate from its embedding, its traits, and a state that describes the place."""

    def __init__(self, config: OptimusConfig) -> None:
        super().__init__()
        hidden_size, learned_size = config.decoder.hidden_size, config.learned_size
        self.end_token = config.decoder.eos_token_id
        width, wider = min(_TOKEN, hidden_size), min(_STATE, 2 * hidden_size)
        self.token = nn.Linear(hidden_size, width, bias=False)
        self.move_to_words = nn.Linear(learned_size, hidden_size, bias=False)
        self.move = nn.Linear(learned_size, width, bias=False)
        self.context = nn.Linear(hidden_size, wider, bias=False)
        self.place = nn.Linear((len(_COPIED) + 3) * width, wider)
        self.progress = nn.Linear(len(_COPIED) * _TRAITS + _PROGRESS, wider, bias=False)
        self.state = nn.Linear(wider, 2 * width + 1)
        self.traits = nn.Linear(_TRAITS, width, bias=False)
        self.rank = nn.Embedding(_CANDIDATES, width)
        self.change = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def draft(self, wording: Wording, neighbours: Neighbours) -> Draft:
        wanted = self.move_to_words(self._scaled_move(wording)).float()
        return Draft(wording, wanted, neighbours.nearest_to(wanted, _SUGGESTED))

    def reach(self, draft: Draft, neighbours: Neighbours) -> Tensor:
        """Every token that it can offer for these drafts, beside the decoder's own best."""
        own = self._padded(draft.wording).unique()
        return torch.cat([own, neighbours.of(own).flatten(), draft.suggested.flatten()])

    def forward(
        self,
        draft: Draft,
        written: Tensor,
        places: tuple[Tensor, Tensor, Tensor],
        prediction: Prediction,
        neighbours: Neighbours,
    ) -> Choices:
        """
        Args:
            draft: with no blank row among those of `places`.
            written: `[batch, length]`, from the start token on.
            places: for each token to choose, its row, the column of the token before it, and its row in `prediction`.
        """
        rows, columns, predicted = places
        dtype, wording = self.score.weight.dtype, draft.wording
        drafts = self._padded(wording)
        cosines = neighbours.vectors(written[:, 1:]) @ neighbours.vectors(drafts).mT
        pointers, distances = align(written[:, 1:, None] == drafts[:, None], cosines, wording.lengths)
        pointer = pointers[rows, columns]
        copied = drafts[rows[:, None], pointer[:, None] + rows.new_tensor(_COPIED)]
        near, likely, suggested = neighbours.of(copied), prediction.likeliest(_LIKELY)[predicted], draft.suggested[rows]
        tokens = torch.cat([copied, near[:, 0], near[:, [1, -1], :_FEW_NEIGHBOURS].flatten(1), likely, suggested], 1)

        # Each distinct token is embedded once. The last column is the token just written.
        distinct, index = torch.cat([tokens, written[rows, columns, None]], 1).unique(return_inverse=True)
        vectors = neighbours.vectors(distinct)
        embedded = F.embedding(index, self.token((vectors * vectors.shape[1] ** 0.5).to(dtype)))
        embedded, last, index = embedded[:, :-1], embedded[:, -1], index[:, :-1]
        firsts, first = index[:, 0].unique(return_inverse=True)
        likeness = (vectors[firsts] @ vectors.T)[first[:, None], index].float()
        pull = (draft.wanted @ vectors.T)[rows[:, None], index].float()
        logits = prediction.logits[predicted[:, None], prediction.columns(tokens)].float()
        surprise = (prediction.logits.float().logsumexp(1)[predicted, None] - logits).clamp(max=25) / 5
        surplus = _count(tokens, written[rows, 1:], columns) - _count(tokens, drafts[rows], pointer)
        traits = torch.stack(
            [4 * likeness, pull, pull - pull[:, :1], surprise, surprise - surprise[:, :1], 2.0 * surplus.sign()], 2
        )

        distance = distances[rows, columns]
        size = wording.distance[rows]
        progress = [
            3 * (distance - distances[rows, (columns - 1).clamp_min(0)]),
            distance.log1p(),
            (size / _TYPICAL_MOVE + 0.1).log(),
            wording.lengths[rows].float().log() - 2.5,
            (pointer - pointers[rows, (columns - 1).clamp_min(0)]).clamp(-1, 3).float(),
        ]
        move = self.move(self._scaled_move(wording))[rows]
        state = (
            self.context(F.layer_norm(prediction.hidden, prediction.hidden.shape[1:]).to(dtype))[predicted]
            + self.place(torch.cat([embedded[:, : len(_COPIED)].flatten(1), last, move, move * embedded[:, 0]], 1))
            + self.progress(torch.cat([traits[:, : len(_COPIED)].flatten(1), torch.stack(progress, 1)], 1).to(dtype))
        )
        shift, gate, leave = self.state(F.gelu(state)).split(move.shape[1], 1)
        change = self.change((embedded - embedded[:, :1]) * (move + gate)[:, None])
        mixed = embedded + change + self.traits(traits.to(dtype)) + self.rank.weight + shift[:, None]
        # A move is not used up by the words that it has added, so a strong one would add its favourite again and again.
        repeats = (surplus - 1).clamp_min(0) + 2 * (tokens == written[rows, columns, None])
        repeats[:, : len(_COPIED)] = 0
        scores = torch.cat([self.score(F.gelu(mixed))[..., 0].float() - _REPEAT * repeats, leave.float()], 1)
        copy = torch.where(wording.is_unmoved[rows], scores.amax(1) + _CERTAIN, scores[:, 0])
        return Choices(tokens, torch.cat([copy[:, None], scores[:, 1:]], 1).log_softmax(1))

    def _padded(self, wording: Wording) -> Tensor:
        tokens = F.pad(wording.tokens, (0, len(_COPIED)), value=EMPTY)
        return tokens.masked_fill(tokens == EMPTY, self.end_token)

    def _scaled_move(self, wording: Wording) -> Tensor:
        """A word moves a long sentence less than a short one, so large moves are brought to one size."""
        return (2 * wording.move / (wording.distance[:, None] + _TYPICAL_MOVE)).to(self.score.weight.dtype)


def _count(tokens: Tensor, among: Tensor, lengths: Tensor) -> Tensor:
    """How often each of `tokens` `[n, k]` stands in the first `lengths` of `among` `[n, length]`."""
    counted = torch.arange(among.shape[1], device=among.device) < lengths[:, None]
    return ((tokens[..., None] == among[:, None]) & counted[:, None]).sum(2)
