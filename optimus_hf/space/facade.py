"""`LatentSpace`: strings in, strings out."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from inspect import signature
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import GenerationMixin

from ..checkpoints.loading import load_pretrained
from ..checks import GENERATION_CHECKS, NotFiniteError, check_choice, check_integer, check_number, check_seed
from ..latent.interpolation import METHODS, interpolate
from ..latent.posterior import DiagonalGaussian
from ..latent.seeding import child_seed, draw_rows, row_seeds, settled
from ..latent.vectors import as_latents
from ..latent.wording import ROOM_TO_GROW, read_wording, with_blank
from ..models.base import TextVAE, choose_prior
from ..models.forms import cased_like, folded, one_each, with_conditions
from ..models.generation import check_works_with_a_latent
from ..models.modes import inference
from ..models.recurrent.imputation import BLANK, guessable_words, impute
from ..models.recurrent.modeling_lstm import LstmVAE
from ..models.sentences import as_sentences
from ..models.vocabularies import check_ids, check_processor_matches
from ..saving.folders import save_model
from ..saving.hub import push_model
from .batching import batches
from .judge import Judge
from .paths import gradual_path
from .refinement import budget_of, refine_latents
from .variation import neighbours
from .writing import Steering, Writer

logger = logging.getLogger(__name__)

Sentences = str | Iterable[str]

PATH_METHODS = ("gradual", *METHODS)
MAX_STEPS = 10_000
MAX_SAMPLES = 1_000_000
_GENERATE_ARGUMENTS = tuple(signature(GenerationMixin.generate).parameters)
_loading_a_judge = Lock()


class LatentSpace:
    """A text VAE behind a string interface.

    Every method works in batches, keeps the order of its input, and may be called from several threads. With a `seed`,
    a result depends on that and on its row's number alone. Vectors are returned as float32 tensors on the CPU,
    and accepted as tensors, NumPy arrays or lists. Methods that write sentences pass their extra keyword arguments to
    `decode`.

    `refine` is True, False, or the most gradient steps to spend on a sentence. With it, a sentence that does not come
    back from its posterior mean has its latent optimised until it does. One that still does not gets a warning.

    In a model with a wording, a vector also stores its sentence. Edits move the learned part alone, and keep the
    wording of their source as a draft. Such a model has nothing to refine.

    A `Seq2SeqCVAE` takes words for sentences, and `condition=` names their form: one name, or one for each word. The
    default is the first of `conditions`. A path or an analogy is written in the form of its last word.

    Args:
        model, processor: a text VAE and its processor.
        batch_size: how many sentences go through the model at once.
        quiet: show no progress bars, and no notices of unknown words or of cut, changed or repeated sentences.
    """

    def __init__(self, model: TextVAE, processor: Any, batch_size: int = 64, *, quiet: bool = False) -> None:
        check_integer("batch_size", batch_size)
        check_processor_matches(model, processor)
        self.model = model
        self.processor = processor
        self.batch_size = batch_size
        self.quiet = quiet
        self._kept_judge: Judge | None = None

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | os.PathLike[str] | None = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = torch.float32,
        batch_size: int = 64,
        **hub_options: Any,
    ) -> "LatentSpace":
        """Open a folder, a Hub id or, by default, the shipped model, on the accelerator if there is one.

        Hub options include `revision` and `token`.
        """
        check_integer("batch_size", batch_size)
        return cls(*load_pretrained(name_or_path, device, dtype, **hub_options), batch_size)

    def save_pretrained(self, folder: str | os.PathLike[str], *, delta: bool = False, quantize: bool = False) -> None:
        """Save the model, the processor and a model card.

        With `delta`, only what differs from the pretrained backbones is saved, and `quantize` stores that in 8 bits.
        """
        save_model(folder, self.model, self.processor, delta=delta, quantize=quantize)

    def push_to_hub(self, repo_id: str, *, delta: bool = False, quantize: bool = False, **options: Any) -> Any:
        """Upload what `save_pretrained` writes, in one commit, and return its URL.

        `options` are `private`, `token`, `revision`, `create_pr`, `commit_message`, `commit_description` and `tags`.
        """
        return push_model(repo_id, self.model, self.processor, delta=delta, quantize=quantize, **options)

    @property
    def latent_size(self) -> int:
        """The length of a latent vector."""
        return self.model.config.latent_size

    @property
    def conditions(self) -> list[str]:
        """The names of a CVAE's forms. Other models have none."""
        return list(getattr(self.model.config, "conditions", ()))

    def encode(self, sentences: Sentences, *, refine: bool | int = False, condition: Any = None) -> Tensor:
        """The posterior means, `[n, latent]`, refined if asked. One string gives `[latent]`."""
        budget, texts = budget_of(refine), self._read(sentences, condition)
        (latents,) = self._encode(texts, "mean")
        if self._has_wording:
            self._warn_of_lost_tokens(texts)
        else:
            self._warn_of_unknown_words(texts)
            if budget:
                self._refine(texts, latents, budget)
        return latents[0] if isinstance(sentences, str) else latents

    def posterior(self, sentences: Sentences, *, condition: Any = None) -> DiagonalGaussian:
        """q(z|x) of each sentence: `.mean`, `.logvar`, `.sample()` and `.kl()`, each `[n, latent]`."""
        texts = self._read(sentences, condition)
        mean, logvar = self._encode(texts, "mean", "logvar")
        self._warn_of_unknown_words(texts)
        return DiagonalGaussian(mean, logvar, self.model.config.learned_size)

    def decode(
        self, latents: Any, *, seed: int | None = None, condition: Any = None, **generate_kwargs: Any
    ) -> list[str]:
        """One sentence for each latent, greedily unless the arguments of `generate` say otherwise.

        `temperature`, `top_k` or `top_p` turns sampling on. `top_k` is off unless given, and `seed` makes the result
        repeatable. With `num_return_sequences=k`, each latent gives k consecutive strings.
        """
        sentences, ended = self._write(latents, seed, condition, **generate_kwargs)
        if self._has_wording and sentences and not self.quiet:
            self._warn_of_mixed_wordings(as_latents(latents, self.latent_size))
        if not all(ended) and not self.quiet:
            logger.warning(
                f"{ended.count(False):,} of {len(sentences):,} sentences were cut before the model ended them. "
                "Raise max_new_tokens (--max-new-tokens) to allow longer ones."
            )
        return sentences

    def reconstruct(self, sentences: Sentences, *, refine: bool | int = False, **generate_kwargs: Any) -> list[str]:
        """Each sentence decoded from its own latent, as `encode` gives it."""
        self._check_decoding(generate_kwargs)
        texts = self._read(sentences, generate_kwargs.get("condition"))
        written = self._decode_near(texts, self.encode(texts, refine=refine), generate_kwargs)
        return _cased(written, texts) if self.conditions else written

    def score(self, sentences: Sentences, latents: Any, *, condition: Any = None) -> Tensor:
        """log p(sentence | z) in nats, `[n]`. A single latent or a single sentence is paired with all the others."""
        texts, latents = self._read(sentences, condition), as_latents(latents, self.latent_size)
        if len(texts) != 1 and len(latents) not in (1, len(texts)):
            raise ValueError(f"Got {len(latents)} latents for {len(texts)} sentences. Pass one each, or just one.")
        scores = self._score(texts * len(latents) if len(texts) == 1 else texts, latents)
        if not scores.isfinite().all():
            raise NotFiniteError("scores", of_a_latent=True)
        if not self.model.config.sub_configs:  # a pretrained decoder reads any text
            self._warn_of_unknown_words(texts)
        return scores

    def interpolate(
        self,
        a: str,
        b: str,
        steps: int = 7,
        method: str = "gradual",
        *,
        refine: bool | int | None = None,
        **generate_kwargs: Any,
    ) -> list[str]:
        """`steps` sentences from `a` to `b`, both ends included.

        `"gradual"` decodes many latents near the line, and keeps fluent sentences that differ little from one to the
        next. Its ends are `a` and `b` themselves, and it is the same on every call; a `seed` gives another path.
        `"linear"` and `"spherical"` decode evenly spaced points, the ends among them, and refine only if asked.
        """
        check_integer("steps", steps, 2, MAX_STEPS)
        check_choice("method", method, PATH_METHODS)
        budget = budget_of(method == "gradual" if refine is None else refine)
        texts = self._read([a, b], generate_kwargs.pop("condition", None))
        self._check_decoding(generate_kwargs)
        if method == "gradual":
            with inference(self.model):
                path = gradual_path(self, texts, steps, budget, generate_kwargs)
            return [a.strip(), *path[1:-1], b.strip()]
        start, end = self.encode(texts, refine=budget)
        size = self.model.config.learned_size
        points = self._without_wording(interpolate(start[:size], end[:size], steps, method))
        points[0], points[-1] = start, end
        return self._decode_near(texts, points, generate_kwargs)

    def analogy(self, a: str, b: str, c: str, *, refine: bool | int = True, **generate_kwargs: Any) -> str:
        """`a` is to `b` as `c` is to the result, decoded from z(c) + `direction`(a, b)."""
        texts = self._read([a, b, c], generate_kwargs.pop("condition", None))
        self._check_decoding(generate_kwargs)
        za, zb, zc = self.encode(texts, refine=refine)
        return self._decode_near(texts, (self._without_wording(zb - za) + zc)[None], generate_kwargs)[0]

    def sample(
        self, n: int = 1, seed: int | None = None, prior: str | None = None, **generate_kwargs: Any
    ) -> list[str]:
        """`n` new sentences, from the model's `"fitted"` prior if it has one, or the `"standard"` one, N(0, I).

        A CVAE writes each latent in all its forms, with tabs between them, unless `condition` names one.
        """
        check_integer("n", n, 1, MAX_SAMPLES)
        if not self.model.config.reads_latent:  # all its variety is in the choice of words
            generate_kwargs.setdefault("do_sample", True)
        seed = settled(seed)
        latents = self._draw(seed, n, prior)
        if not self.conditions or generate_kwargs.get("condition") is not None:
            return self.decode(latents, seed=seed, **generate_kwargs)
        columns = [
            self.decode(latents, seed=child_seed(seed, number), **generate_kwargs | {"condition": name})
            for number, name in enumerate(self.conditions)
        ]
        return ["\t".join(row) for row in zip(*columns, strict=True)]

    def vary(
        self,
        sentence: str,
        n: int = 5,
        seed: int | None = None,
        strength: float | None = None,
        *,
        refine: bool | int = True,
        **generate_kwargs: Any,
    ) -> list[str]:
        """`n` neighbours of `sentence`.

        Each lies `strength` of the way to a latent that `sample` would draw: 0 reconstructs the sentence, and 1
        forgets it. By default the strength starts low and rises, to 0.7 at most, for as long as a neighbour repeats
        the sentence or another neighbour. The posterior's own noise is not used, since a good decoder undoes it.
        """
        check_integer("n", n, 1, MAX_SAMPLES)
        if strength is not None:
            check_number("strength", strength, 0, 1)
        (sentence,) = self._read([sentence], generate_kwargs.get("condition"))
        self._check_decoding(generate_kwargs | {"seed": seed})
        mean = self.encode([sentence], refine=refine)
        return neighbours(self, sentence, mean, n, settled(seed), strength, generate_kwargs)

    def direction(self, from_sentences: Sentences, to_sentences: Sentences, *, condition: Any = None) -> Tensor:
        """An attribute vector, `[latent]`: the mean latent of `to_sentences` minus that of `from_sentences`.

        It carries no wording.
        """
        sources, targets = as_sentences(from_sentences), as_sentences(to_sentences)
        if not sources or not targets:
            raise ValueError("A direction needs at least one sentence in from_sentences and one in to_sentences.")
        latents = self.posterior(sources + targets, condition=condition).mean
        return self._without_wording(latents[len(sources) :].mean(0) - latents[: len(sources)].mean(0))

    def edit(
        self,
        sentences: Sentences,
        direction: Any,
        strength: float = 1.0,
        *,
        refine: bool | int = True,
        **generate_kwargs: Any,
    ) -> list[str]:
        """Each sentence moved by `strength` times `direction`. Strength 0 is `reconstruct` with the same `refine`."""
        check_number("strength", strength)
        texts = self._read(sentences, generate_kwargs.get("condition"))
        direction = as_latents(direction, self.latent_size, "direction")
        if len(direction) not in (1, len(texts)):
            raise ValueError(f"Got {len(direction)} directions for {len(texts)} sentences. Pass one each, or just one.")
        self._check_decoding(generate_kwargs)
        latents = self.encode(texts, refine=refine) + strength * self._without_wording(direction.cpu())
        written = self._decode_near(texts, latents, generate_kwargs)
        return _cased(written, texts) if self.conditions else written

    def conjugate(self, words: Sentences, source: Any, target: Any, **generate_kwargs: Any) -> list[str]:
        """Each word, read as the form `source`, written as the form `target`, with its capitals. It needs a CVAE."""
        if not self.conditions:
            raise ValueError("This model knows no forms of words. Use one from `optimus-hf train --architecture cvae`.")
        texts = self._read(words, source)
        return _cased(self._decode_near(texts, self.encode(texts), generate_kwargs | {"condition": target}), texts)

    def impute(self, sentences: Sentences, rounds: int = 3, num_beams: int = 5) -> list[str]:
        """Each sentence with every `_` replaced by one word. It needs an `LstmVAE`.

        Each of the `rounds` encodes the sentence as it stands, and searches for the words that suit that latent best.
        """
        if not isinstance(self.model, LstmVAE):
            raise ValueError("Only an LstmVAE fills in words. Use one from `optimus-hf train --architecture lstm`.")
        check_integer("rounds", rounds, 1, 100)
        GENERATION_CHECKS["num_beams"]("num_beams", num_beams)
        texts = as_sentences(sentences)
        if whole := [text for text in texts if not BLANK.search(text)]:
            raise ValueError(f"{whole[0][:60]!r} has no blank. Write _ in the place of each missing word.")
        words = guessable_words(self.processor.tokenizer, self.model.config.unk_token_id)
        with inference(self.model):
            for rows in self._batches(self.processor.count_tokens(texts, check=True), "Imputing"):
                filled = impute(self.model, self.processor, [texts[row] for row in rows], words, rounds, num_beams)
                for row, text in zip(rows, filled, strict=True):
                    texts[row] = text
        return texts

    def _read(self, sentences: Sentences, condition: Any) -> list[str]:
        texts = as_sentences(sentences)
        return texts if condition is None else with_conditions(texts, self._condition_names(condition, len(texts)))

    def _condition_names(self, condition: Any, rows: int) -> list[str]:
        if not self.conditions:
            if condition is not None:
                raise ValueError("This model has no conditions: only a CVAE does. Leave the condition out.")
            return []
        names = one_each(self.conditions[0] if condition is None else condition, rows)
        for name in names:
            check_choice("The condition", name, self.conditions)
        return names

    def _encode(self, texts: list[str], *fields: str) -> list[Tensor]:
        results = [torch.empty(len(texts), self.latent_size) for _ in fields]
        with inference(self.model):
            for rows, batch in self._tokenized(texts, "Encoding"):
                posterior = self.model.encode(**batch)
                if not posterior.mean.isfinite().all() or posterior.logvar.isnan().any():
                    raise NotFiniteError("latents")
                for result, field in zip(results, fields, strict=True):
                    result[rows] = getattr(posterior, field).cpu()
        if not self.quiet and not self.model.config.reads_latent:
            logger.warning("This is a language model with no latent: every sentence encodes to zeros.")
        return results

    def _score(self, texts: list[str], latents: Tensor) -> Tensor:
        """`score`, with NaN where the model overflows."""
        latents, scores = latents.expand(len(texts), -1), torch.empty(len(texts))
        with inference(self.model):
            for rows, batch in self._tokenized(texts, "Scoring"):
                inputs = {name: value for name, value in batch.items() if not name.startswith("encoder_")}
                scores[rows] = -self.model(**inputs, latents=latents[rows]).nll.cpu()
        return scores

    def _warn_of_unknown_words(self, texts: list[str]) -> None:
        if not self.quiet:
            self.processor._warn_of_unknown_words(texts, "the input")

    def _write(
        self,
        latents: Any,
        seed: int | None = None,
        condition: Any = None,
        _seeds: Sequence[int] | None = None,
        _steering: Steering | None = None,
        **generate_kwargs: Any,
    ) -> tuple[list[str], list[bool]]:
        """The sentences, and whether the model ended each. `_seeds` has one for each latent, in place of `seed`."""
        latents = as_latents(latents, self.latent_size)
        forms = self._condition_names(condition, len(latents))
        if forms and "condition_ids" in generate_kwargs:
            raise ValueError(f"Name the form with condition=, one of {', '.join(self.conditions)}.")
        seeds = _seeds if seed is None else row_seeds(settled(seed), len(latents))
        writer = Writer(self.model, self.processor, generate_kwargs)
        rows = self._batches([1] * len(latents), "Decoding", 1 if writer.takes_one_row else None)
        return writer.write(latents, rows, forms, seeds, _steering)

    def _refine(self, texts: list[str], latents: Tensor, budget: int) -> None:
        """Refines in place the rows that do not decode to their text. Each different text is refined once."""
        lost = self._lost(texts, latents, range(len(texts)))
        if lost and self.model.config.reads_latent:
            keys = {row: (texts[row], getattr(texts[row], "condition", None)) for row in lost}
            chosen = {key: row for row, key in keys.items()}
            rows = list(chosen.values())
            with inference(self.model):
                latents[rows] = refine_latents(
                    self.model,
                    self.processor,
                    [texts[row] for row in rows],
                    latents[rows],
                    budget,
                    self.batch_size,
                    self.quiet,
                )
            latents[lost] = latents[[chosen[keys[row]] for row in lost]]
            lost = [] if self.quiet else self._lost(texts, latents, lost)
        if lost and not self.quiet:
            logger.warning(
                f"{len(lost):,} of {len(texts):,} sentences still come back changed after refinement, such as "
                f"{texts[lost[0]][:60]!r}. More than {budget:,} steps (refine=N, --refine-steps N) may help."
            )

    def _lost(self, texts: list[str], latents: Tensor, rows: Sequence[int]) -> list[int]:
        """Those of `rows` whose latent does not decode to their text."""
        lengths, lost = self.processor.count_tokens([texts[row] for row in rows]), []
        for places in self._batches(lengths, "Checking"):
            batch = [rows[place] for place in places]
            forms = [getattr(texts[row], "condition", self.conditions[0]) for row in batch] if self.conditions else None
            room = min(lengths[places[0]], self.model.max_decoder_tokens)
            written, _ = self._write(latents[batch], condition=forms, do_sample=False, max_new_tokens=room)
            wanted = [folded(texts[row]) if self.conditions else texts[row] for row in batch]
            lost += [row for row, ours, theirs in zip(batch, written, wanted, strict=True) if ours != theirs]
        return sorted(lost)

    def _check_decoding(self, options: dict[str, Any]) -> None:
        """Refuses now what `decode` would refuse after a long search."""
        if options.get("seed") is not None:
            check_seed(options["seed"])
        check_works_with_a_latent(Writer(self.model, self.processor, options).setting)
        if options.get("max_new_tokens") is not None:
            check_integer("max_new_tokens", options["max_new_tokens"], 1, self.model.max_decoder_tokens)
        known = {"seed", "condition", *vars(self.model.generation_config), *_GENERATE_ARGUMENTS}
        if others := {name: value for name, value in options.items() if name not in known}:
            self._write(torch.zeros(self.latent_size), max_new_tokens=1, **others)  # `generate` names a misspelt one

    def _judge(self) -> Judge | None:
        """It is loaded for the first gradual path, and kept."""
        with _loading_a_judge:
            if self._kept_judge is None or not self._kept_judge.suits(self.model):
                self._kept_judge = Judge.of(self.model)
            return self._kept_judge

    def _quietly(self) -> "LatentSpace":
        space = copy(self)
        space.quiet = True
        return space

    def _draw(self, seed: int, n: int, prior: str | None) -> Tensor:
        def standard(count: int, generator: torch.Generator) -> Tensor:
            return torch.randn(count, self.model.config.learned_size, generator=generator)

        fitted = self.model.prior if choose_prior(self.model, prior) == "fitted" else None
        return with_blank(draw_rows(seed, n, standard if fitted is None else fitted.sample), self.latent_size)

    @property
    def _has_wording(self) -> bool:
        return self.model.config._has_wording

    def _without_wording(self, latents: Tensor) -> Tensor:
        """Whole latents with a blank wording, from whole ones or from learned parts."""
        return with_blank(latents[..., : self.model.config.learned_size], self.latent_size)

    def _warn_of_mixed_wordings(self, latents: Tensor) -> None:
        config = self.model.config
        is_blank = read_wording(latents, config.learned_size, config.decoder.vocab_size).lengths == 0
        if mixed := int((is_blank & latents[:, config.learned_size :].bool().any(1)).sum()):
            logger.warning(
                f"{mixed:,} of {len(latents):,} vectors hold no one sentence's wording, so only their learned part is "
                "decoded. To keep a sentence's words, add to its vector only what `direction` gives."
            )

    def _warn_of_lost_tokens(self, texts: list[str]) -> None:
        """A wording loses nothing unless a sentence outruns it, or the tokenizer itself changes the text."""
        if self.quiet or not texts:
            return
        capacity, pieces = self.model.config.wording_tokens, self.processor._pieces(texts)
        kept = self.processor.batch_decode([tokens[:capacity] for tokens in pieces], skip_special_tokens=True)
        if lost := [row for row, text in enumerate(texts) if kept[row] != text]:
            cause = f"A vector stores only the first {capacity} tokens: split longer text into sentences."
            logger.warning(
                f"{len(lost):,} of {len(texts):,} sentences will come back changed, such as {texts[lost[0]][:60]!r}. "
                + (cause if len(pieces[lost[0]]) > capacity else "The decoder's tokenizer cannot write it.")
            )

    def _decode_near(self, sources: list[str], latents: Tensor, generate_kwargs: dict[str, Any]) -> list[str]:
        """`decode`, with room for sentences as long as those the latents came from, and in the form of those."""
        if self.conditions and generate_kwargs.get("condition") is None:
            forms = [getattr(word, "condition", self.conditions[0]) for word in sources]
            generate_kwargs = generate_kwargs | {"condition": forms if len(forms) == len(latents) else forms[-1]}
        if sources and not generate_kwargs.keys() & {"max_new_tokens", "max_length", "generation_config"}:
            longest = max(self.processor.count_tokens(sources))
            longest += ROOM_TO_GROW * self._has_wording
            if longest > self.model.config.decode_length:
                generate_kwargs = {**generate_kwargs, "max_new_tokens": min(longest, self.model.max_decoder_tokens)}
        return self.decode(latents, **generate_kwargs)

    def _tokenized(self, texts: list[str], activity: str) -> Iterator[tuple[list[int], Any]]:
        for rows in self._batches(self.processor.count_tokens(texts, check=True), activity):
            batch = self.processor([texts[row] for row in rows], return_tensors="pt")
            check_ids(self.model.config, "encoder", batch["encoder_input_ids"])
            check_ids(self.model.config, "decoder", batch["input_ids"])
            yield rows, batch.to(self.model.device)

    def _batches(self, lengths: Sequence[int], activity: str, size: int | None = None) -> Iterator[list[int]]:
        hidden = self.quiet or len(lengths) <= self.batch_size
        with tqdm(total=len(lengths), desc=activity, unit=" sentences", disable=hidden) as bar:
            for rows in batches(lengths, size or self.batch_size):
                yield rows
                bar.update(len(rows))


def _cased(written: list[str], sources: list[str]) -> list[str]:
    """With `num_return_sequences`, each source has several consecutive results."""
    return [cased_like(word, sources[row * len(sources) // len(written)]) for row, word in enumerate(written)]
