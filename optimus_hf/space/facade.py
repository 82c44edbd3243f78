"""`LatentSpace`: strings in, strings out."""

import os
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import torch
from torch import Tensor

from ..checks import GENERATION_CHECKS, NotFiniteError, check_choice, check_integer, check_number
from ..latent.interpolation import METHODS, interpolate
from ..latent.posterior import Posterior
from ..latent.seeding import child_seed, settled
from ..latent.vectors import as_latents
from ..models.base import TextVAE
from ..models.forms import cased_like
from ..models.inputs import Inputs
from ..models.loading import load_pretrained
from ..models.lora import without_peft_wrapper
from ..models.modes import inference
from ..models.sentences import as_sentences, check_lengths
from ..models.vocabularies import check_processor_matches
from ..saving.folders import save_model
from ..saving.hub import push_model
from .gradients import differentiable_scores
from .judge import KeptJudge
from .paragraphs import Paragraphs
from .paths import gradual_path
from .refinement import budget_of, encode
from .runner import Runner
from .variation import shortfall, variations

Sentences = str | Iterable[str]

PATH_METHODS = ("gradual", *METHODS)
MAX_STEPS = 10_000
MAX_SAMPLES = 1_000_000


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
        model, processor: a text VAE, which may be a `PeftModel`, and its processor.
        batch_size: how many sentences go through the model at once.
        quiet: show no progress bars, and no notices of unknown words or of cut, changed or repeated sentences.
    """

    def __init__(self, model: TextVAE, processor: Any, batch_size: int = 64, *, quiet: bool = False) -> None:
        check_integer("batch_size", batch_size)
        check_processor_matches(model, processor)
        self.model = without_peft_wrapper(model)
        self.processor = processor
        self.batch_size = batch_size
        self.quiet = quiet
        self._in_chunks = False  # if so, the caller shows the progress, and counts the missing variations
        self._judge = KeptJudge()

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
        return list(self.model.config.conditions)

    @property
    def directions(self) -> list[str]:
        """The names of the edits that are saved with the model, which `edit` takes in place of a vector."""
        return list(self.model.config.directions or ())

    def encode(self, sentences: Sentences, *, refine: bool | int = False, condition: Any = None) -> Tensor:
        """The posterior means, `[n, latent]`, refined if asked. One string gives `[latent]`."""
        latents = encode(self._run, self._run.inputs(sentences, condition), budget_of(refine))
        return latents[0] if isinstance(sentences, str) else latents

    def embed(self, sentences: Sentences, *, condition: Any = None) -> Tensor:
        """Unit vectors for search, clustering and classifiers, which cannot be decoded.

        They come from the model's embedder. In a model with none, they are the learned part of `encode`.
        """
        inputs = self._run.inputs(sentences, condition)
        vectors = self._run.embed(inputs)
        self._run.warn_of_unknown_words(inputs)
        return vectors[0] if isinstance(sentences, str) else vectors

    def posterior(self, sentences: Sentences, *, condition: Any = None) -> Posterior:
        """q(z|x) of each sentence: `.mean`, `.sample()`, `.kl()` and a Gaussian's `.logvar`, each `[n, latent]`."""
        inputs = self._run.inputs(sentences, condition)
        posterior = self._run.posterior(inputs)
        self._run.warn_of_unknown_words(inputs)
        return posterior

    def decode(
        self, latents: Any, *, seed: int | None = None, condition: Any = None, **generate_kwargs: Any
    ) -> list[str]:
        """One sentence for each latent, greedily unless the arguments of `generate` say otherwise.

        `temperature`, `top_k` or `top_p` turns sampling on. `top_k` is off unless given, and `seed` makes the result
        repeatable. With `num_return_sequences=k`, each latent gives k consecutive strings.
        """
        return self._run.decode(latents, seed=seed, condition=condition, **generate_kwargs)

    def reconstruct(self, sentences: Sentences, *, refine: bool | int = False, **generate_kwargs: Any) -> list[str]:
        """Each sentence decoded from its own latent, as `encode` gives it. A string may hold several."""
        return self.edit(sentences, torch.zeros(self.latent_size), refine=refine, **generate_kwargs)

    def score(self, sentences: Sentences, latents: Any, *, condition: Any = None, gradients: bool = False) -> Tensor:
        """log p(sentence | z) in nats, `[n]`. A single latent or a single sentence is paired with all the others.

        With `gradients`, the result can be differentiated with respect to `latents`, and to none of the weights.
        """
        run = self._run
        given, latents = run.inputs(sentences, condition), as_latents(latents, self.latent_size)
        if len(given) != 1 and len(latents) not in (1, len(given)):
            raise ValueError(f"Got {len(latents)} latents for {len(given)} sentences. Pass one each, or just one.")
        inputs = given.repeated(len(latents)) if len(given) == 1 else given
        scores = differentiable_scores(run, inputs, latents) if gradients else run.score(inputs, latents)
        if not scores.isfinite().all():
            raise NotFiniteError("scores", of_a_latent=True)
        if not self.model.config.sub_configs:  # a pretrained decoder reads any text
            run.warn_of_unknown_words(given)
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
        run, budget = self._run, budget_of(method == "gradual" if refine is None else refine)
        ends = run.inputs([a, b], generate_kwargs.pop("condition", None))
        run.check_decoding(generate_kwargs)
        if method == "gradual":
            return [a.strip(), *gradual_path(run, self._judge, ends, steps, budget, generate_kwargs)[1:-1], b.strip()]
        start, end = encode(run, ends, budget)
        size = self.model.config.learned_size
        points = run.blank(interpolate(start[:size], end[:size], steps, method))
        points[0], points[-1] = start, end
        return run.decode_near(ends, points, **generate_kwargs)

    def analogy(self, a: str, b: str, c: str, *, refine: bool | int = True, **generate_kwargs: Any) -> str:
        """`a` is to `b` as `c` is to the result, decoded from z(c) + `direction`(a, b)."""
        inputs, (za, zb, zc) = self._encoded([a, b, c], refine, generate_kwargs)
        return self._run.decode_near(inputs, (self._run.blank(zb - za) + zc)[None], **generate_kwargs)[0]

    def sample(
        self, n: int = 1, seed: int | None = None, prior: str | None = None, **generate_kwargs: Any
    ) -> list[str]:
        """`n` new sentences, from the model's `"fitted"` prior if it has one, or the `"standard"` one of its ELBO.

        A CVAE writes each latent in all its forms, with tabs between them, unless `condition` names one.
        """
        check_integer("n", n, 1, MAX_SAMPLES)
        if not self.model.config.reads_latent:  # all its variety is in the choice of words
            generate_kwargs.setdefault("do_sample", True)
        seed = settled(seed)
        latents = self._run.draw(seed, n, prior)
        if not self.conditions or generate_kwargs.get("condition") is not None:
            return self.decode(latents, seed=seed, **generate_kwargs)
        columns = [
            self.decode(latents, seed=child_seed(seed, number), **generate_kwargs | {"condition": name})
            for number, name in enumerate(self.conditions)
        ]
        return ["\t".join(row) for row in zip(*columns, strict=True)]

    def vary(
        self,
        sentence: Sentences,
        n: int = 5,
        seed: int | None = None,
        strength: float | None = None,
        *,
        refine: bool | int = True,
        **generate_kwargs: Any,
    ) -> Any:
        """Up to `n` ways to say `sentence` in other words. A list of strings gives a list for each.

        A variation changes two words or more, keeps the names, numbers and negations, and has an embedding near its
        source's. If fewer pass, there are fewer, with a notice. In a string of several sentences each is varied.

        With a phrasebook, `strength` is about the share of the words to change. Other models decode latents that lie
        `strength` of the way to one that `sample` would draw, and check the results only if it is left out. Strength 0
        reconstructs the sentence.
        """
        check_integer("n", n, 1, MAX_SAMPLES)
        if strength is not None:
            check_number("strength", strength, 0, 1)
        seed, (paragraphs, inputs) = settled(seed), self._split(sentence, generate_kwargs.pop("condition", None))
        self._run.check_decoding(generate_kwargs)
        found = paragraphs.varied(
            variations(self._run, self._judge, inputs, n, seed, strength, budget_of(refine), generate_kwargs)
        )
        if not self._in_chunks and (notice := shortfall(found, n)):
            self._run.warn(notice)
        return found[0] if isinstance(sentence, str) else found

    def direction(self, from_sentences: Sentences, to_sentences: Sentences, *, condition: Any = None) -> Tensor:
        """An attribute vector, `[latent]`: the mean latent of `to_sentences` minus that of `from_sentences`.

        It carries no wording.
        """
        sources, targets = as_sentences(from_sentences), as_sentences(to_sentences)
        if not sources or not targets:
            raise ValueError("A direction needs at least one sentence in from_sentences and one in to_sentences.")
        latents = self.posterior(sources + targets, condition=condition).mean
        return self._run.blank(latents[len(sources) :].mean(0) - latents[: len(sources)].mean(0))

    def edit(
        self,
        sentences: Sentences,
        direction: Any,
        strength: float = 1.0,
        *,
        refine: bool | int = True,
        **generate_kwargs: Any,
    ) -> list[str]:
        """Each sentence moved by `strength` times `direction`, which is a vector or one of the names in `directions`.

        A string may hold several sentences. Strength 0 is `reconstruct` with the same `refine`.
        """
        check_number("strength", strength)
        direction = self._saved_direction(direction) if isinstance(direction, str) else direction
        moves = strength * self._run.blank(as_latents(direction, self.latent_size, "direction").cpu())
        paragraphs, inputs = self._split(sentences, generate_kwargs.pop("condition", None))
        if len(moves) not in (1, len(paragraphs)):
            raise ValueError(
                f"Got {len(moves)} directions for {len(paragraphs)} sentences. Pass one each, or just one."
            )
        self._run.check_decoding(generate_kwargs)
        moved = encode(self._run, inputs, budget_of(refine)) + moves.expand(len(paragraphs), -1)[paragraphs.owners]
        return paragraphs.joined(_cased(self._run.decode_near(inputs, moved, **generate_kwargs), inputs))

    def conjugate(self, words: Sentences, source: Any, target: Any, **generate_kwargs: Any) -> list[str]:
        """Each word, read as the form `source`, written as the form `target`, with its capitals. It needs a CVAE."""
        if not self.conditions:
            raise ValueError("This model knows no forms of words. Use one from `optimus-hf train --architecture cvae`.")
        inputs, latents = self._encoded(words, False, generate_kwargs | {"condition": source})
        return _cased(self._run.decode_near(inputs, latents, **generate_kwargs | {"condition": target}), inputs)

    def impute(self, sentences: Sentences, rounds: int = 3, num_beams: int = 5) -> list[str]:
        """Each sentence with every `_` replaced by one word. It needs an `LstmVAE`.

        Each of the `rounds` encodes the sentence as it stands, and searches for the words that suit that latent best.
        """
        if not hasattr(self.model, "impute"):
            raise ValueError("Only an LstmVAE fills in words. Use one from `optimus-hf train --architecture lstm`.")
        check_integer("rounds", rounds, 1, 100)
        GENERATION_CHECKS["num_beams"]("num_beams", num_beams)
        texts = as_sentences(sentences)
        rows = self._run.batches(self.processor.count_tokens(texts, check=True), "Imputing")
        with inference(self.model):
            return self.model.impute(self.processor, texts, rows, rounds, num_beams)

    @property
    def _run(self) -> Runner:
        return Runner(self.model, self.processor, self.batch_size, self.quiet, bars=not self._in_chunks)

    def _encoded(self, sentences: Sentences, refine: Any, options: dict[str, Any]) -> tuple[Inputs, Tensor]:
        """Takes the condition out of `options`, and checks the rest before the long work."""
        inputs, budget = self._run.inputs(sentences, options.pop("condition", None)), budget_of(refine)
        self._run.check_decoding(options)
        return inputs, encode(self._run, inputs, budget)

    def _split(self, texts: Sentences, condition: Any) -> tuple[Paragraphs, Inputs]:
        """A CVAE's words are left whole. A sentence that would lose its end is refused."""
        given = [texts] if isinstance(texts, str) else list(texts) if isinstance(texts, Iterator) else texts
        inputs = self._run.inputs(given, condition)
        paragraphs = Paragraphs(inputs.texts, split=False) if inputs.conditions else Paragraphs(list(given))
        inputs = inputs if inputs.conditions else self._run.inputs(paragraphs.sentences)
        check_lengths(inputs.texts, self.processor.count_tokens(inputs.texts), self._run.longest_kept)
        return paragraphs, inputs

    def _saved_direction(self, name: str) -> Tensor:
        if self.model.directions is None:
            raise ValueError(
                f"This model has no saved directions, such as {name[:30]!r}. Learn one from pairs of sentences with "
                "`direction` (--examples), or use the included model."
            )
        check_choice("direction", name, self.directions)
        return self._run.blank(self.model.directions[self.directions.index(name)].float())

    def _quietly(self) -> "LatentSpace":
        space = copy(self)
        space.quiet = True
        return space


def _cased(written: list[str], sources: Inputs) -> list[str]:
    """A CVAE's words, with their sources' capitals. With `num_return_sequences`, a source has several in a row."""
    if not sources.conditions:
        return written
    return [cased_like(word, sources.texts[row * len(sources) // len(written)]) for row, word in enumerate(written)]
