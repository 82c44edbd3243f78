"""Running a model on many rows: in batches, in the caller's order, and with notices of what went wrong."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm
from transformers import GenerationMixin

from ..checks import NotFiniteError, check_integer, check_seed
from ..latent.posterior import DiagonalGaussian, Posterior, joined
from ..latent.seeding import draw_rows, row_seeds, settled
from ..latent.vectors import as_latents
from ..latent.wording import ROOM_TO_GROW, read_wording, with_blank
from ..models.base import TextVAE, choose_prior
from ..models.inputs import Inputs, condition_names
from ..models.modes import inference
from ..models.options import check_works_with_a_latent
from ..models.vocabularies import check_ids
from .batching import batches
from .writing import Steering, Writer

logger = logging.getLogger(__name__)

LENGTH_OPTIONS = {"max_new_tokens", "max_length", "generation_config"}


@dataclass(frozen=True)
class Runner:
    """What `LatentSpace`, the report and the tasks are built on. Its tensors are on the CPU."""

    model: TextVAE
    processor: Any
    batch_size: int = 64
    quiet: bool = True
    bars: bool = True  # unless quiet

    def quietly(self) -> "Runner":
        return replace(self, quiet=True)

    def warn(self, message: str) -> None:
        if not self.quiet:
            logger.warning(message, stacklevel=2)

    def inputs(self, sentences: Any, condition: Any = None) -> Inputs:
        return Inputs.of(sentences, condition, self.model.config.conditions)

    @property
    def longest_kept(self) -> int:
        """The most tokens, as the processor counts them, of a sentence that is to be written again."""
        config, limit = self.model.config, self.processor.max_length
        return min(limit, config.wording_tokens + 2) if config._has_wording else limit

    def blank(self, latents: Tensor) -> Tensor:
        """Whole latents with a blank wording, from whole ones or from learned parts."""
        return with_blank(latents[..., : self.model.config.learned_size], self.model.config.latent_size)

    def posterior(self, inputs: Inputs) -> Posterior:
        if not inputs:
            return DiagonalGaussian(*torch.empty(2, 0, self.model.config.latent_size))
        order, parts = [], []
        with inference(self.model):
            for rows, batch in self.tokenized(inputs, "Encoding"):
                parts.append(self.model.encode(**batch).map(Tensor.cpu))
                order += rows
                if not parts[-1].mean.isfinite().all():
                    raise NotFiniteError("latents")
        if not self.model.config.reads_latent:
            self.warn("This is a language model with no latent: every sentence encodes to zeros.")
        return joined(parts)[torch.tensor(order).argsort()].map(Tensor.float)

    def embed(self, inputs: Inputs) -> Tensor:
        """Unit vectors."""
        vectors = torch.empty(len(inputs), self.model.config._embedding_size)
        with inference(self.model):
            for rows, batch in self.tokenized(inputs, "Embedding"):
                vectors[rows] = self.model._embed(**batch).float().cpu()
        if not vectors.isfinite().all():
            raise NotFiniteError("embeddings")
        return F.normalize(vectors)

    def score(self, inputs: Inputs, latents: Tensor) -> Tensor:
        """log p(x|z), with NaN where the model overflows."""
        latents, scores = latents.expand(len(inputs), -1), torch.empty(len(inputs))
        with inference(self.model):
            for rows, batch in self.tokenized(inputs, "Scoring"):
                scores[rows] = -self.model(**decoder_inputs(batch), latents=latents[rows]).nll.cpu()
        return scores

    def write(
        self,
        latents: Any,
        seed: int | None = None,
        condition: Any = None,
        _seeds: Sequence[int] | None = None,
        _steering: Steering | None = None,
        **options: Any,
    ) -> tuple[list[str], list[bool]]:
        """The sentences, and whether the model ended each. `_seeds` has one for each latent, in place of `seed`."""
        latents, known = as_latents(latents, self.model.config.latent_size), self.model.config.conditions
        if (forms := condition_names(condition, len(latents), known)) and "condition_ids" in options:
            raise ValueError(f"Name the form with condition=, one of {', '.join(known)}.")
        seeds = _seeds if seed is None else row_seeds(settled(seed), len(latents))
        writer = Writer(self.model, self.processor, options)
        size = 1 if writer.takes_one_row else max(1, self.batch_size // writer.rows_for_each)
        rows = self.batches([1] * len(latents), "Decoding", size)
        return writer.write(latents, rows, forms or (), seeds, _steering)

    def decode(self, latents: Any, **options: Any) -> list[str]:
        config, latents = self.model.config, as_latents(latents, self.model.config.latent_size)
        sentences, ended = self.write(latents, **options)
        if config._has_wording and sentences and not self.quiet:
            is_blank = read_wording(latents, config.learned_size, config.decoder.vocab_size).lengths == 0
            if mixed := int((is_blank & latents[:, config.learned_size :].bool().any(1)).sum()):
                self.warn(
                    f"{mixed:,} of {len(latents):,} vectors hold no one sentence's wording, so only their learned part "
                    "is decoded. To keep a sentence's words, add to its vector only what `direction` gives."
                )
        if not all(ended):
            self.warn(
                f"{ended.count(False):,} of {len(sentences):,} sentences were cut before the model ended them. "
                "Raise max_new_tokens (--max-new-tokens) to allow longer ones."
            )
        return sentences

    def decode_near(self, sources: Inputs, latents: Tensor, **options: Any) -> list[str]:
        """`decode`, with room for sentences as long as those the latents came from, and in the form of those."""
        if (forms := sources.conditions) and options.get("condition") is None:
            options["condition"] = forms if len(forms) == len(latents) else forms[-1]
        if sources and not options.keys() & LENGTH_OPTIONS:
            longest = max(self.processor.count_tokens(sources.texts)) + ROOM_TO_GROW * self.model.config._has_wording
            if longest > self.model.config.decode_length:
                options["max_new_tokens"] = min(longest, self.model.max_decoder_tokens)
        return self.decode(latents, **options)

    def check_decoding(self, options: dict[str, Any]) -> None:
        """Refuses now what `decode` would refuse after a long search."""
        if options.get("seed") is not None:
            check_seed(options["seed"])
        check_works_with_a_latent(Writer(self.model, self.processor, options).setting)
        if options.get("max_new_tokens") is not None:
            check_integer("max_new_tokens", options["max_new_tokens"], 1, self.model.max_decoder_tokens)
        stock = {*vars(self.model.generation_config), *signature(GenerationMixin.generate).parameters}
        if others := {name: options[name] for name in options.keys() - stock - {"seed", "condition"}}:
            self.write(torch.zeros(self.model.config.latent_size), max_new_tokens=1, **others)  # names a misspelt one

    def draw(self, seed: int, n: int, prior: str | None = None) -> Tensor:
        model = self.model
        source: Any = model.prior if choose_prior(model, prior) == "fitted" else model.standard_prior

        def sample(count: int, generator: torch.Generator) -> Tensor:
            draws = source.sample(count, generator)
            for regularizer in model.regularizers:
                draws = regularizer.soften(draws, generator)
            return draws

        with inference(source):
            return self.blank(draw_rows(seed, n, sample))

    def warn_of_unknown_words(self, inputs: Inputs) -> None:
        if not self.quiet:
            self.processor._warn_of_unknown_words(inputs.texts, "the input")

    def tokenized(self, inputs: Inputs, activity: str) -> Iterator[tuple[list[int], Any]]:
        for rows in self.batches(self.processor.count_tokens(inputs.texts, check=True), activity):
            batch = inputs.take(rows).batch(self.processor)
            check_ids(self.model.config, "encoder", batch["encoder_input_ids"])
            check_ids(self.model.config, "decoder", batch["input_ids"])
            yield rows, batch.to(self.model.device)

    def batches(self, lengths: Sequence[int], activity: str, size: int | None = None) -> Iterator[list[int]]:
        hidden = self.quiet or not self.bars or len(lengths) <= self.batch_size
        with tqdm(total=len(lengths), desc=activity, unit=" sentences", disable=hidden) as bar:
            for rows in batches(lengths, size or self.batch_size):
                yield rows
                bar.update(len(rows))


def decoder_inputs(batch: Any) -> dict[str, Tensor]:
    return {name: value for name, value in batch.items() if not name.startswith("encoder_")}
