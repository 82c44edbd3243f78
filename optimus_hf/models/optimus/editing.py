"""Where the editor joins the model's forward pass: in writing, in scoring and in training."""

import logging
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...latent.wording import EMPTY, Wording, read_wording, with_wording
from ..modes import inference
from .editor import Choices, Draft, Prediction
from .neighbours import Neighbours

logger = logging.getLogger(__name__)

_AIM = 20.0  # the weight of `_misaim`, beside nats
_ROUNDING = 1e-3

Places = tuple[Tensor, ...]  # rows and columns


class Editing:
    """What a model keeps between calls for its editor's sake. None of it is saved."""

    def __init__(self) -> None:
        self.drafts: Any = None  # BetaScheduleCallback supplies them for the length of a run
        self._neighbours: Neighbours | None = None
        self._warned = False

    def rewritten(self, model: Any, latents: Tensor) -> Tensor:
        """A row that was moved by edits that the rewriter knows gets the edited wording, and is then unmoved."""
        if model.rewriter is None:
            return latents
        config = model.config
        wording = read_wording(latents, config.learned_size, config.decoder.vocab_size)
        moved = wording.is_moved.nonzero()[:, 0].tolist()
        with torch.autocast(latents.device.type, enabled=False):
            edits = {row: found for row, found in zip(moved, model.cues(wording.move[moved]), strict=True) if found}
            sentences = dict(zip(edits, wording.select(list(edits)).sentences(), strict=True))
            for turn in range(max(map(len, edits.values()), default=0)):
                rows = [row for row in edits if turn < len(edits[row])]
                kinds, eagerness = map(list, zip(*(edits[row][turn] for row in rows), strict=True))
                given = [sentences[row] for row in rows]
                written = model.rewriter.rewrite(given, kinds, eagerness, self.neighbours_in(model))
                sentences.update(zip(rows, written, strict=True))
        if not (rows := [row for row in edits if len(sentences[row]) <= config.wording_tokens]):
            return latents
        tokens = pad_sequence([torch.tensor(sentences[row]) for row in rows], True, EMPTY).to(latents.device)
        whole = with_wording(latents[rows, : config.learned_size], tokens, config.wording_tokens)
        return latents.index_put((tokens.new_tensor(rows),), whole)

    def logits(self, model: Any, draft: Draft, written: Tensor, prediction: Prediction) -> Tensor:
        """The editor's, for the decoder's `prediction` `[batch, kept, …]` of the last places of `written`."""
        hidden, logits = prediction.hidden, prediction.logits
        kept = logits.shape[1]
        rows, columns = (draft.wording.lengths > 0)[:, None].expand(-1, kept).nonzero(as_tuple=True)
        if not len(rows):
            return logits
        worded = Prediction(hidden[rows, columns], logits[rows, columns], prediction.tokens)
        places = rows, columns + written.shape[1] - kept, torch.arange(len(rows), device=rows.device)
        choices = model.editor(draft, written, places, worded, self.neighbours_in(model))
        return logits.float().index_put((rows, columns), choices.log_probabilities(worded))

    def losses(
        self, model: Any, draft: Draft, ids: Tensor, scored: Places, prediction: Prediction, losses: Tensor
    ) -> Tensor:
        """The decoder's `losses` at the `scored` places, with the editor's in the rows that have a wording."""
        (worded,) = (draft.wording.lengths[scored[0]] > 0).nonzero(as_tuple=True)
        if not len(worded):
            return losses
        places = scored[0][worded], scored[1][worded], worded
        choices = model.editor(draft, ids[:, :-1], places, prediction, self.neighbours_in(model))
        return losses.index_put((worded,), _losses(choices, ids, places, losses))

    def training_losses(
        self, model: Any, ids: Tensor, scored: Places, prediction: Prediction, losses: Tensor
    ) -> Tensor:
        """−log p(sentence | draft, move), summed over each sentence's drafts. One pass of the decoder serves all."""
        sentences: list[list[int]] = [[] for _ in ids]
        for row, token in zip(scored[0].tolist(), ids[:, 1:][scored].tolist(), strict=True):
            sentences[row].append(token)
        neighbours = self.neighbours_in(model)
        with inference(model.encoder, model.posterior_head):  # a move is between two encodings as a user gets them
            rows, wording = self.drafts([tokens[:-1] for tokens in sentences], neighbours, model._learned_posterior)
        drafts, predicted = (rows[:, None] == scored[0]).nonzero(as_tuple=True)
        places = drafts, scored[1][predicted], predicted
        fixed = Prediction(prediction.hidden.detach(), prediction.logits.detach())
        draft = model.editor.draft(wording, neighbours)
        choices = model.editor(draft, ids[rows, :-1], places, fixed, neighbours)
        edited = _losses(choices, ids[rows], places, losses.detach())
        aims = _AIM * _misaim(draft.wanted, sentences, rows, wording, neighbours)
        return edited.new_zeros(len(ids)).index_add(0, rows[drafts], edited).index_add(0, rows, aims)

    def has_drafts(self) -> bool:
        if self.drafts is None and not self._warned:
            self._warned = True
            logger.warning(
                "This model trains without a BetaScheduleCallback, so its editor learns nothing, and edits will be "
                "poor. Use VAETrainer, or give your Trainer the callback and processing_class=."
            )
        return self.drafts is not None

    def neighbours_in(self, model: Any) -> Neighbours:
        weight, known = model.get_input_embeddings().weight, self._neighbours
        if known is None or not known.describes(weight):
            known = Neighbours(weight)
        self._neighbours = None if model.training and weight.requires_grad else known  # a step is about to move them
        return known


def _misaim(
    pointed_at: Tensor, sentences: list[list[int]], rows: Tensor, wording: Wording, neighbours: Neighbours
) -> Tensor:
    """1 − the cosine of where each move points and the tokens that it adds, less those that it drops.

    The choices among candidates would teach this too, but only for the few tokens that are candidates.
    """
    written = torch.stack([neighbours.vectors(rows.new_tensor(tokens[:-1])).sum(0) for tokens in sentences])
    drafted = (neighbours.vectors(wording.tokens) * (wording.tokens != EMPTY)[..., None]).sum(1)
    change = written[rows] - drafted
    return (1 - torch.cosine_similarity(pointed_at, change)) * (change.norm(dim=1) > _ROUNDING)


def _losses(choices: Choices, ids: Tensor, places: Places, decoders: Tensor) -> Tensor:
    rows, columns, predicted = places
    return -choices.log_probability(ids[rows, columns + 1, None], -decoders[predicted, None])[:, 0]
