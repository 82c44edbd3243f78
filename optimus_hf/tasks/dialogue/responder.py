"""`Responder`: contexts in, replies out."""

import logging
import os
from collections.abc import Iterable
from copy import deepcopy
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ...checks import NotFiniteError, check_integer, check_number
from ...latent.seeding import child_seed, row_seeds, settled
from ...models.loading import checked_options
from ...models.modes import inference
from ...models.optimus.backbones import vocabulary_head
from ...models.optimus.modeling_optimus import OptimusForVAE
from ...models.processing import load_processor
from ...models.sentences import as_sentences
from ...models.vocabularies import check_processor_matches
from ...saving.folders import save_model
from ...saving.sources import locate, read_model_type, read_settings
from ...space import LatentSpace
from .contexts import as_contexts, as_turns, context_latents, prompts
from .decoders import DEFAULT_DECODER, with_decoder
from .modeling import DialogueConfig, OptimusForDialogue
from .ranking import best_first
from .sampling import Replies

logger = logging.getLogger(__name__)

Context = str | Iterable[str]

CANDIDATES, TOP_P = 8, 0.6

_MAX_REPLIES = 1000
_MAX_CANDIDATES = 100
_MAX_STYLE = 4
_TAIL = 2000  # characters of a turn, which cover the tokens that are read
_ATTEMPTS = 4  # at a reply that differs from the others


class Responder:
    """Writes replies to a dialogue (SpaceFusion), in a style if it learned one (StyleFusion).

    Make one with `fit`, or open one with `from_pretrained`. A context is one string, or a list of the earlier turns
    from first to last. Only its last ten turns are read, and of those the last `context_tokens` tokens.

    Args:
        model, processor: the parts of another `Responder`.
        batch_size: how many replies are written at once.
    """

    def __init__(self, model: Any, processor: Any, batch_size: int = 64) -> None:
        check_integer("batch_size", batch_size)
        if not isinstance(model, OptimusForDialogue):
            raise ValueError(f"A {type(model).__name__} has not learned to reply. Train it with Responder.fit.")
        check_processor_matches(model, processor)
        self.model, self.processor, self.batch_size = model, processor, batch_size

    @classmethod
    def fit(
        cls,
        contexts: Iterable[Context],
        responses: Iterable[str],
        *,
        style_sentences: Iterable[str] | None = None,
        model: "str | os.PathLike[str] | LatentSpace | Responder | None" = None,
        decoder: str | os.PathLike[str] | None = None,
        context_tokens: int | None = None,
        **training_arguments: Any,
    ) -> "Responder":
        """Train a copy of `model` to give each context its response.

        Args:
            style_sentences: sentences in a style, which need not be replies. They give `respond` its `style`.
            model: an Optimus VAE, or a `Responder` to train further, or the folder or Hub id of either. The default is
                the shipped model's encoder, with `HuggingFaceTB/SmolLM2-360M` as the decoder.
            decoder: the Hub id or folder of a pretrained causal language model, to take the place of `model`'s decoder.
                It does most to decide whether replies make sense.
            context_tokens: how many of a context's last tokens are read: 128, or as many as `model` reads.
            **training_arguments: fields of `VAETrainingArguments`, such as `num_train_epochs`, but not those of β.
        """
        from .style import fit_style
        from .training import resumed_config, train, training_run

        histories, replies = as_contexts(contexts), _sentences("responses", responses)
        styled = [] if style_sentences is None else _sentences("style_sentences", style_sentences)
        if len(histories) != len(replies):
            raise ValueError(f"Got {len(histories):,} contexts and {len(replies):,} responses. Pass one for each.")
        if context_tokens is not None:
            check_integer("context_tokens", context_tokens, 3)
        if not isinstance(decoder, str | os.PathLike | None):
            raise ValueError(f"decoder must be a Hub id or a folder; got {type(decoder).__name__}.")
        with training_run(training_arguments) as args:
            trained, processor = _trainable_copy(model)
            if model is None and decoder is None:  # a run in an earlier format began with the VAE's own decoder
                saved = resumed_config(args)
                decoder = DEFAULT_DECODER if saved is None or saved.names_speakers else None
            if decoder is not None:
                trained, processor = with_decoder(trained, processor, decoder)
            for name, texts in (("responses", replies), ("style_sentences", styled)):
                try:
                    processor.count_tokens(texts, check=True)
                except ValueError as error:
                    raise ValueError(f"In {name}: {error}") from None
            if "sampled_softmax" not in training_arguments and not isinstance(
                vocabulary_head(trained.decoder), torch.nn.Linear
            ):
                args.sampled_softmax = 0  # it does not suit a decoder that caps or scales its logits
            config = trained.config
            if config.has_style and not styled:
                logger.warning("The new model will have no style. To keep it, pass style_sentences again.")
            config.update({"context_tokens": context_tokens or config.context_tokens, "has_style": bool(styled)})
            train(trained, processor, args, histories, replies, styled)
        if styled:
            fit_style(trained, processor, args, histories, replies, styled)
        return cls(trained, processor)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = torch.float32,
        batch_size: int = 64,
        **hub_options: Any,
    ) -> "Responder":
        """Open a folder or a Hub id that `save_pretrained` wrote. The options are as in `LatentSpace`."""
        device, dtype = checked_options(device, dtype, hub_options)
        source = locate(name_or_path)
        if (found := read_settings(source, **hub_options).get("model_type")) != DialogueConfig.model_type:
            raise ValueError(
                f"{name_or_path} is not a dialogue model: its model type is {found!r}. Train one with Responder.fit."
            )
        model = OptimusForDialogue.from_pretrained(source, dtype=dtype, **hub_options)
        return cls(model.to(device), load_processor(source, hub_options), batch_size)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Save the whole model and its processor. A folder that holds another kind of model is refused."""
        save_model(folder, self.model, self.processor, card=False)

    def respond(
        self,
        context: Context,
        n: int = 1,
        *,
        style: float = 0.0,
        top_p: float = TOP_P,
        candidates: int = CANDIDATES,
        max_new_tokens: int | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """`n` replies to one context. One that repeats another is drawn again, up to three times.

        Args:
            style: how far to move from ordinary replies (0) towards the style sentences (1, their average), up to 4.
            top_p: each word is drawn from the likeliest ones that have this much probability. 0 is greedy,
                and gives one reply `n` times.
            candidates: this many times `n` are written, and those that suit the context best without echoing it are
                kept. More fit better, and take longer. 1, with a `top_p` of 0.9, is the paper's plain sampling.
            max_new_tokens: where a reply is cut. The default is 64, or the longest training response if that is more.
                It never takes the room that the decoder needs for the context.
            seed: makes the result repeatable. In `respond_all`, a context's replies depend on it and on their place.
        """
        contexts = [as_turns(context)]
        return self.respond_all(
            contexts, n, style=style, top_p=top_p, candidates=candidates, max_new_tokens=max_new_tokens, seed=seed
        )[0]

    def respond_all(
        self,
        contexts: Iterable[Context],
        n: int = 1,
        *,
        style: float = 0.0,
        top_p: float = TOP_P,
        candidates: int = CANDIDATES,
        max_new_tokens: int | None = None,
        seed: int | None = None,
    ) -> list[list[str]]:
        """`respond` for each of many contexts, in batches."""
        histories = as_contexts(contexts)
        check_integer("n", n, 1, _MAX_REPLIES)
        check_integer("candidates", candidates, 1, _MAX_CANDIDATES)
        check_number("style", style, 0, _MAX_STYLE)
        check_number("top_p", top_p, 0, 1)
        if style and not self.model.config.has_style:
            raise ValueError("This model has learned no style. Leave style out, or fit one with style_sentences.")
        longest = self.model.max_decoder_tokens
        if max_new_tokens is not None:
            check_integer("max_new_tokens", max_new_tokens, 1, longest)
        room = self.model.prompt_room(longest // 2)
        length = min(max_new_tokens or self.model.config.decode_length, longest + 1 - room)
        size, replies, seeds = self.batch_size, [], row_seeds(settled(seed), len(histories))
        self.processor._warn_of_unknown_words([turn[-_TAIL:] for turns in histories for turn in turns], "the contexts")
        with (
            inference(self.model),
            tqdm(total=len(histories), desc="Responding", disable=len(histories) <= size) as bar,
        ):
            for start in range(0, len(histories), size):
                some = histories[start : start + size]
                latents = self._placed(some) + style * self.model.style_direction
                read = prompts(self.processor, some, room, self.model.config.names_speakers)
                source = Replies(self.model, self.processor, read, latents, top_p, length)
                own = seeds[start : start + size]
                if top_p:
                    replies += self._different(some, source, own, n, candidates)
                else:
                    replies += [[each.text] * n for each in source.draw(range(len(some)), own)]
                bar.update(len(some))
        return replies

    def _placed(self, contexts: list[list[str]]) -> Tensor:
        latents = context_latents(self.model, self.processor, contexts)
        if not latents.isfinite().all():
            raise NotFiniteError("latents")
        return latents

    def _different(
        self, contexts: list[list[str]], source: Replies, seeds: list[int], n: int, candidates: int
    ) -> list[list[str]]:
        found: list[list[str]] = [[] for _ in contexts]
        space = LatentSpace(self.model, self.processor, self.batch_size, quiet=True)
        for attempt in range(1, _ATTEMPTS + 1):
            counts = [(n - len(kept)) * candidates for kept in found]
            rows = [row for row, count in enumerate(counts) for _ in range(count)]
            own = [child_seed(seeds[row], attempt, draw) for row, count in enumerate(counts) for draw in range(count)]
            batches = (slice(start, start + self.batch_size) for start in range(0, len(rows), self.batch_size))
            written = (each for batch in batches for each in source.draw(rows[batch], own[batch]))
            for turns, latent, kept, count in zip(contexts, source.latents, found, counts, strict=True):
                drawn = list(islice(written, count))
                for text, *_ in best_first(space, drawn, turns, latent) if candidates > 1 and drawn else drawn:
                    if len(kept) < n and (attempt == _ATTEMPTS or (text and text not in kept)):
                        kept.append(text)
        return found


def _trainable_copy(model: Any) -> tuple[OptimusForDialogue, Any]:
    if model is None or isinstance(model, str | os.PathLike):
        kind = Responder if read_model_type(locate(model)) == DialogueConfig.model_type else LatentSpace
        model = kind.from_pretrained(locate(model))
    if isinstance(model, Responder):
        return deepcopy(model.model).float(), model.processor
    if isinstance(model, LatentSpace) and isinstance(model.model, OptimusForVAE):
        return OptimusForDialogue.from_vae(model.model).float(), model.processor
    raise ValueError(
        "model must be an Optimus VAE as a LatentSpace, a Responder, or the folder or Hub id of either; got "
        f"{type(getattr(model, 'model', model)).__name__}."
    )


def _sentences(name: str, values: Any) -> list[str]:
    if isinstance(values, str):
        raise ValueError(f"{name} must be a list of sentences; got one string. Read a file with load_sentences.")
    try:
        sentences = as_sentences(values)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    if len(sentences) < 2:
        raise ValueError(f"{name} needs at least two sentences, and works best with thousands; got {len(sentences)}.")
    return sentences
