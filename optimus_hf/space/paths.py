"""Gradual paths: how the search reads and writes with a model."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor

from ..latent.seeding import child_seed, settled
from ..models.inputs import Inputs
from ..models.modes import inference
from ..models.optimus.decoding import Nudge
from ..models.optimus.modeling_optimus import OptimusForVAE
from ..models.sentences import tidy
from .judge import Judge, KeptJudge
from .path_search import PathSearch, by_letters
from .refinement import encode
from .runner import LENGTH_OPTIONS, Runner
from .word_distance import units_of

logger = logging.getLogger(__name__)

_EXTRA_TOKENS = 2  # room beyond the longer end
_FAINT = 0.3  # the share of its latent under which a sentence is judged, where there is no pretrained decoder
_STUTTER = 2.5
_VOCABULARY = 2048  # tokens
_LENGTHS = {*LENGTH_OPTIONS, "min_new_tokens", "min_length"}


def gradual_path(
    run: Runner, judge: KeptJudge, given: Inputs, steps: int, budget: int, options: dict[str, Any]
) -> list[str]:
    """`steps` sentences from one of `given` to the other. `options` are those of `decode`, for every candidate."""
    options = {name: value for name, value in options.items() if value is not None}
    seed, ends = settled(options.pop("seed", 0)), given.texts
    _check_options(options)
    longest = max(run.processor.count_tokens(ends, check=True))
    start, end = (units_of(text, by_letters(ends)) for text in ends)
    if steps == 2 or start == end:
        return _stretched(ends, steps)
    latents, found = encode(run, given, budget)[:, : run.model.config.learned_size], ends
    form = given.conditions[-1] if given.conditions else None
    if run.model.config.reads_latent:
        seeds = (child_seed(seed, number) for number in count())
        options = options or _vocabulary_between(run, given, latents)  # a caller's options may ask for any token
        reader = _Reader(run.quietly(), judge.of(run.model), form, longest + _EXTRA_TOKENS, options, seeds)
        search = PathSearch(reader.write, reader.encode, reader.faults, torch.Generator().manual_seed(seed), run.quiet)
        found = search.between(ends, latents, steps)
        if cut := len(reader.cut.intersection(found[1:-1])):
            run.warn(f"{cut} of the path's sentences were cut. Raise max_new_tokens (--max-new-tokens).")
    if len(found) < steps and not run.quiet:
        logger.info(f"The path has {len(found):,} different sentences for its {steps:,} steps, so some repeat.")
    return _stretched(found, steps)


def _check_options(options: dict[str, Any]) -> None:
    several = options.get("num_return_sequences", getattr(options.get("generation_config"), "num_return_sequences", 1))
    for name, given in (("num_return_sequences", (several or 1) > 1), ("streamer", "streamer" in options)):
        if given:
            raise ValueError(
                f"A gradual path chooses each sentence among many, so it takes no {name}. "
                'Leave it out, or use method="linear".'
            )


def _vocabulary_between(run: Runner, ends: Inputs, latents: Tensor) -> dict[str, Tensor]:
    """An option of `generate`: the ends' tokens, and those likeliest anywhere in them under the latent halfway."""
    model = run.model
    if not isinstance(model, OptimusForVAE) or model.config.decoder.vocab_size <= 2 * _VOCABULARY:
        return {}
    batch = ends.batch(run.processor).to(model.device)
    ids, mask = batch["input_ids"], batch["attention_mask"]
    with inference(model):
        logits = model(ids[:, :-1], mask[:, :-1], latents=run.blank(latents.mean(0))).logits[mask[:, 1:].bool()]
    return {"_vocabulary": torch.cat([ids.flatten(), logits.log_softmax(1).amax(0).topk(_VOCABULARY).indices])}


def _stretched(sentences: list[str], steps: int) -> list[str]:
    """`steps` strings, in which each of `sentences` repeats about as often as any other."""
    return [sentences[(2 * step + 1) * len(sentences) // (2 * steps)] for step in range(steps)]


class _FavourTokens(Nudge):
    """Adds `bonus` to the logit of each of a row's `tokens`, in whatever order, until that token is written."""

    def __init__(self, tokens: Tensor, bonus: float) -> None:
        self.tokens, self.bonus = tokens, bonus

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        tokens = self.tokens.repeat_interleave(len(scores) // len(self.tokens), 0)  # a row's beams are consecutive
        is_due = (tokens[..., None] != input_ids[:, None, 1:]).all(2)
        return scores.scatter(1, tokens, scores.gather(1, tokens) + self.bonus * is_due)


@dataclass
class _Reader:
    """The model as the search uses it. A CVAE reads and writes every candidate in one `form`."""

    run: Runner
    judge: Judge | None
    form: str | None
    room: int
    options: dict[str, Any]
    seeds: Iterator[int]  # for options that sample the words
    cut: set[str] = field(default_factory=set)  # sentences that the caller's own length limit cut
    encoded: dict[str, Tensor] = field(default_factory=dict)  # whole latents

    def write(self, latents: Tensor, neighbours: list[tuple[str, str]], bonus: float) -> list[str]:
        """An empty string stands for a sentence that outran `room`, or that the model could not read again."""
        run, processor, options = self.run, self.run.processor, dict(self.options)
        if not (own_length := bool(options.keys() & _LENGTHS)):
            options["max_new_tokens"] = min(self.room, run.model.max_decoder_tokens)
        batch = processor([text for pair in neighbours for text in pair], return_tensors="pt").to(run.model.device)
        tokens = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, processor.tokenizer.eos_token_id)
        tokens = tokens[:, 1:].reshape(len(neighbours), -1)
        options |= {"seed": next(self.seeds), "_steering": lambda rows: _FavourTokens(tokens[rows], bonus)}
        texts, ended = run.write(self._worded(latents, neighbours), condition=self.form, **options)
        texts, readable = list(map(tidy, texts)), processor._readable(texts)
        self.cut.update(text for text, is_whole in zip(texts, ended, strict=True) if not is_whole)
        return [text if row in readable and (ended[row] or own_length) else "" for row, text in enumerate(texts)]

    def encode(self, texts: list[str]) -> Tensor:
        """The search moves among learned parts."""
        return self._whole(texts)[:, : self.run.model.config.learned_size]

    def _whole(self, texts: list[str]) -> Tensor:
        if new := [text for text in dict.fromkeys(texts) if text not in self.encoded]:
            self.encoded.update(zip(new, self.run.posterior(self.run.inputs(new, self.form)).mean, strict=True))
        return torch.stack([self.encoded[text] for text in texts])

    def _worded(self, learned: Tensor, neighbours: list[tuple[str, str]]) -> Tensor:
        """Each point takes the wording of its nearer neighbour, if the model has one, and is written as its edit."""
        if not self.run.model.config._has_wording:
            return learned
        pairs = self._whole([text for pair in neighbours for text in pair]).unflatten(0, (-1, 2))
        nearer = (pairs[..., : learned.shape[1]] - learned[:, None]).norm(dim=2).argmin(1)
        return torch.cat([learned, pairs[torch.arange(len(pairs)), nearer, learned.shape[1] :]], 1)

    def faults(self, texts: list[str]) -> Tensor:
        """A language model likes a stutter, so words that repeat count against a sentence."""
        repeats = torch.tensor([1 - len(set(words)) / len(words) for words in map(units_of, texts)])
        run = self.run
        if self.judge is not None:
            return self.judge.faults(run.processor.tokenizer, texts) + _STUTTER * repeats
        tokens = torch.tensor([len(ids) - 1 for ids in run.processor(texts, padding=False)["input_ids"]])
        scores = run.score(run.inputs(texts, self.form), _FAINT * run.blank(self.encode(texts)))
        return -scores / tokens + _STUTTER * repeats
