"""`LabelConditional`: new sentences with a label, and given sentences rewritten towards one."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_choice, check_integer, check_number, check_seed
from ..data.columns import listed
from ..latent.seeding import child_seed, draw_rows, seeded, settled
from ..models.sentences import as_sentences
from ..saving.folders import save_model
from ..saving.hub import push_model
from ..space import MAX_SAMPLES, LatentSpace, Sentences
from .few_labels import fit_linear, label_names
from .label_files import LearnedLabels, read_label_files, write_label_files
from .label_generators import GENERATORS, LabelGAN, LabelPrior
from .rewriting import rewrite

logger = logging.getLogger(__name__)

DEFAULT_METHOD = "prior"
MAX_SENTENCES = 10_000
MIN_PER_LABEL = 2
CANDIDATES = 3
MAX_STRENGTH = 100

_REGULARIZATION = 30.0
_STEPS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0)  # in differences between two labels' mean latents
_SAVED_STEPS = (1.0, 3.5, 5.0, 6.5)  # of a saved direction that is like that difference, which is tried first
_ALIKE = 0.5  # their least cosine
_BONUS = 3.0  # in nats, for a token that continues the source
_SURE = 0.1  # the share of the margin at a label's mean latent that counts as having that label
_SEARCH_OPTIONS = ("num_beams", "length_penalty", "repetition_penalty", "no_repeat_ngram_size")  # none is random
_REDRAWS = 2
_PROBE = "a"


class LabelConditional:
    """Labels learned on top of a frozen text VAE. Get one from `fit` or `from_pretrained`.

    Labels are strings, and a number stands for its string. Methods that write sentences pass their extra keyword
    arguments to `LatentSpace.decode`.

    Attributes:
        space: the VAE, which is shared with the caller and never changed.
    """

    def __init__(self, space: LatentSpace, learned: LearnedLabels) -> None:
        self.space = space
        self._learned, tensors = learned, learned.tensors
        self._means, self._weight, self._bias = tensors["means"], tensors["weight"], tensors["bias"]
        self._generator = GENERATORS[learned.method].from_tensors(
            {name.partition(".")[2]: value for name, value in tensors.items() if name.startswith("generator.")}
        )
        self._probe = space._quietly().encode(_PROBE)

    @classmethod
    def fit(
        cls,
        sentences: Iterable[str],
        labels: Iterable[Any],
        model: LatentSpace | str | os.PathLike[str] | None = None,
        *,
        method: str = DEFAULT_METHOD,
        max_sentences: int = MAX_SENTENCES,
        seed: int = 0,
    ) -> "LabelConditional":
        """Learn two or more labels, each from two or more sentences. Sentences too long for the model are left out.

        Args:
            sentences, labels: one label for each sentence.
            model: a `LatentSpace`, a folder or a Hub id. The default is the shipped model.
            method: `"prior"` fits a Gaussian mixture to each label, and `"gan"` trains a conditional GAN.
            max_sentences: how many to encode at most, drawn at random and shared equally among the labels.
            seed: makes the draw and the fit repeatable.
        """
        check_choice("method", method, GENERATORS)
        check_seed(seed)
        texts = as_sentences(sentences)
        given = label_names(labels, len(texts))
        counts = count_labels(given)
        check_integer("max_sentences", max_sentences, MIN_PER_LABEL * len(counts))
        space = _open(model)
        with seeded(seed):
            groups = _choose(space, texts, given, max_sentences)
            targets = torch.tensor([number for number, name in enumerate(counts) for _ in groups[name]])
            latents = space.posterior([text for name in counts for text in groups[name]]).learned.mean
            generator = (
                LabelGAN.fit(latents, targets, space.quiet) if method == "gan" else LabelPrior.fit(latents, targets)
            )
        weight, bias = fit_linear(latents.double().numpy(), targets.numpy(), _REGULARIZATION)
        tensors = {
            "means": torch.stack([latents[targets == number].mean(0) for number in range(len(counts))]),
            "weight": torch.from_numpy(weight).float(),
            "bias": torch.from_numpy(bias).float(),
            **generator.state_dict(prefix="generator."),
        }
        return cls(space, LearnedLabels(method, counts, tensors))

    @classmethod
    def from_pretrained(cls, name_or_path: str | os.PathLike[str], **options: Any) -> "LabelConditional":
        """Open a folder or a Hub id. `options` are those of `LatentSpace.from_pretrained`."""
        learned = read_label_files(name_or_path, **options)
        return cls(LatentSpace.from_pretrained(name_or_path, **options), learned)

    def save_pretrained(self, folder: str | os.PathLike[str], *, delta: bool = False, quantize: bool = False) -> None:
        """Save the VAE as `LatentSpace.save_pretrained` does, with the labels beside it. `LatentSpace` opens it too."""
        save_model(folder, self.space.model, self.space.processor, add=self._write, delta=delta, quantize=quantize)

    def push_to_hub(self, repo_id: str, *, delta: bool = False, quantize: bool = False, **options: Any) -> Any:
        """Upload what `save_pretrained` writes. The arguments are those of `LatentSpace.push_to_hub`."""
        model, processor = self.space.model, self.space.processor
        return push_model(repo_id, model, processor, add=self._write, delta=delta, quantize=quantize, **options)

    @property
    def labels(self) -> list[str]:
        """The labels, in sorted order."""
        return list(self.counts)

    @property
    def counts(self) -> dict[str, int]:
        """How many sentences `fit` was given for each label."""
        return dict(self._learned.counts)

    def sample(
        self, n: int = 1, *, label: Any, seed: int | None = None, candidates: int = CANDIDATES, **generate_kwargs: Any
    ) -> list[str]:
        """`n` new sentences with `label`.

        Each is decoded from the best of `candidates` latents: the one in which a linear classifier sees the label most
        clearly. One whose sentence, encoded again, lacks the label is drawn anew, twice at most. More candidates give
        the label more often, and less variety. 1 is the generator alone, with no check.
        """
        check_integer("n", n, 1, MAX_SAMPLES)
        check_integer("candidates", candidates, 1, 1000)
        target = self._learned.number(label)
        self.space._run.check_decoding(generate_kwargs)
        seed, draw = settled(seed), partial(self._draw, target, candidates)
        latents, doubtful = draw_rows(seed, n, draw), torch.arange(n)
        for attempt in range(_REDRAWS if candidates > 1 else 0):
            written = self.space._quietly().decode(self.space._run.blank(latents[doubtful]), do_sample=False)
            doubtful = doubtful[self._margins_of(written, target) < self._enough(target)]
            if not len(doubtful):
                break
            latents[doubtful] = draw_rows(child_seed(seed, attempt), n, draw)[doubtful]
        return self.space.decode(self.space._run.blank(latents), seed=seed, **generate_kwargs)

    def transfer(
        self,
        sentences: Sentences,
        to: Any,
        strength: float = 1.0,
        *,
        seed: int | None = None,
        refine: bool | int = True,
        **generate_kwargs: Any,
    ) -> list[str]:
        """Each sentence rewritten towards the label `to`. A string may hold several.

        Its latent moves along the line from the mean of its likeliest other label to the mean of `to`. Strength 1 is
        the first of a few growing steps whose sentence, encoded again, is classed as `to`. Other strengths multiply
        that step: more gives the label more often and keeps less of the sentence, and 0 is `space.reconstruct`.
        The decoder is nudged towards the sentence's own wording, in full from strength 1. `refine` is as in
        `LatentSpace`.
        """
        check_number("strength", strength, 0, MAX_STRENGTH)
        target = self._learned.number(to)
        if not strength:
            return self.space.reconstruct(sentences, seed=seed, refine=refine, **generate_kwargs)
        self.space._run.check_decoding(generate_kwargs | {"seed": seed})
        paragraphs, inputs = self.space._split(sentences, None)
        if not (texts := inputs.texts):
            return []
        latents = self.space.encode(texts, refine=refine)
        directions = self._means[target] - self._means[self._rivals(latents, target).argmax(1)]
        searching = {name: generate_kwargs[name] for name in _SEARCH_OPTIONS if name in generate_kwargs}
        searching["do_sample"] = False
        starts, moves = self._search(texts, latents, directions, target, **searching)
        options = generate_kwargs | {"seed": seed}
        written = rewrite(self.space, texts, starts + strength * moves, min(strength, 1) * _BONUS, options)
        return paragraphs.joined(written)

    def _draw(self, target: int, candidates: int, n: int, generator: torch.Generator) -> Tensor:
        latents = self._generator.sample(target, n, generator)
        for _ in range(candidates - 1):
            others = self._generator.sample(target, n, generator)
            better = self._margins(others, target) > self._margins(latents, target)
            latents[better] = others[better]
        return latents

    def _search(
        self, texts: list[str], latents: Tensor, directions: Tensor, target: int, **options: Any
    ) -> tuple[Tensor, Tensor]:
        """Each sentence's first start and move that reach the label or, if none do, those that come nearest."""
        space, enough, blank = self.space._quietly(), self._enough(target), self.space._run.blank
        saved = self._saved_like(directions)
        tries = [(latents, step * saved) for step in _SAVED_STEPS] + [(latents, step * directions) for step in _STEPS]
        if space.model.config._has_wording:  # some sentences have no opposite in nearly the same words
            tries += [(blank(latents), step * directions) for step in _STEPS]
        starts, moves, best = latents.clone(), blank(directions), torch.full((len(texts),), -torch.inf)
        for start, move in tqdm(tries, "Trying steps", disable=self.space.quiet or len(texts) <= space.batch_size):
            rows, move = ((best < enough) & move.any(1)).nonzero()[:, 0].tolist(), blank(move)
            written = rewrite(space, [texts[row] for row in rows], start[rows] + move[rows], _BONUS, options)
            for row, margin in zip(rows, self._margins_of(written, target), strict=True):
                if margin > best[row]:
                    starts[row], moves[row], best[row] = start[row], move[row], margin
        return starts, moves

    def _saved_like(self, directions: Tensor) -> Tensor:
        """For each of `directions`, the model's saved one that is most like it, or zeros if none is."""
        if self.space.model.directions is None:
            return torch.zeros_like(directions)
        saved = self.space.model.directions.float().cpu()
        cosines, nearest = torch.cosine_similarity(directions[:, None], saved, dim=2).max(1)
        return saved[nearest] * (cosines >= _ALIKE)[:, None]

    def _rivals(self, latents: Tensor, target: int) -> Tensor:
        """The logit of each other label less the target's, `[n, labels]`."""
        logits = latents[:, : self._weight.shape[1]] @ self._weight.T + self._bias
        return (logits - logits[:, target, None]).index_fill(1, torch.tensor(target), -torch.inf)

    def _margins(self, latents: Tensor, target: int) -> Tensor:
        """The log odds of the target against all other labels, `[n]`."""
        return -self._rivals(latents, target).logsumexp(1)

    def _margins_of(self, written: list[str], target: int) -> Tensor:
        """The margins of decoded sentences. One that cannot be encoded has none."""
        rows = self.space.processor._readable(written)
        margins = torch.full((len(written),), -torch.inf)
        margins[rows] = self._margins(self.space._quietly().encode([written[row] for row in rows]), target)
        return margins

    def _enough(self, target: int) -> Tensor:
        return _SURE * self._margins(self._means[target, None], target)

    def _write(self, folder: Path) -> None:
        # The tolerance allows for another device or dtype.
        if (self.space._quietly().encode(_PROBE) - self._probe).norm() > 0.05 * self._probe.norm():
            raise ValueError("The VAE has changed since its labels were learned. Call LabelConditional.fit again.")
        write_label_files(folder, self._learned)


def count_labels(labels: list[str]) -> dict[str, int]:
    """The rows of each label, in sorted order, if they are enough to learn from."""
    counts = dict(sorted(Counter(labels).items()))
    if len(counts) < 2:
        raise ValueError(f"Two or more labels are needed; got {listed(list(counts)) or 'none'}. Add rows of another.")
    if rare := [name for name, count in counts.items() if count < MIN_PER_LABEL]:
        raise ValueError(
            f"{len(rare):,} label(s) have too few examples: {listed(rare)}. Each needs at least {MIN_PER_LABEL}. "
            "Add rows, or remove those labels."
        )
    return counts


def _open(model: LatentSpace | str | os.PathLike[str] | None) -> LatentSpace:
    if not isinstance(model, LatentSpace | str | os.PathLike | None):
        raise ValueError(f"model must be a LatentSpace, a folder or a Hub id; got {type(model).__name__}.")
    space = model if isinstance(model, LatentSpace) else LatentSpace.from_pretrained(model)
    if space.conditions:
        raise ValueError("A CVAE writes single words, in forms of its own. Use an Optimus or LSTM model for labels.")
    if not space.model.config.reads_latent:
        raise ValueError("This is a language model with no latent to hold a label. Use a model that has one.")
    return space


def _choose(space: LatentSpace, texts: list[str], labels: list[str], limit: int) -> dict[str, list[str]]:
    """Each label's share of `limit`, in random order. Only the sentences that are considered are tokenized."""
    groups: dict[str, list[str]] = {name: [] for name in labels}
    too_long: list[str] = []
    share = limit // len(groups)
    for row in torch.randperm(len(texts)).tolist():
        if len(group := groups[labels[row]]) < share:
            (group if space.processor._readable([texts[row]]) else too_long).append(texts[row])
    if rare := [name for name, group in groups.items() if len(group) < MIN_PER_LABEL]:
        raise ValueError(
            f"{len(rare):,} label(s) have too few examples within the model's limit of {space.processor.max_length} "
            f"tokens: {listed(rare)}. Split long rows into sentences."
        )
    if too_long:
        logger.warning(
            f"{len(too_long):,} sentence(s) are left out as too long for the limit of {space.processor.max_length} "
            f"tokens, such as {too_long[0][:30]!r}…"
        )
    if (chosen := sum(map(len, groups.values()))) + len(too_long) < len(texts):
        logger.info(
            f"Learning from {chosen:,} of the {len(texts):,} sentences, chosen at random, at most {share:,} a label. "
            "Raise max_sentences (--max-sentences) to use more."
        )
    return groups
