"""What one call of the stock `generate` need not compute at every token."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache, GenerationConfig, LogitsProcessor

from ...checks import check_integer
from ...cpu.switch import is_tuned
from ...latent.wording import read_wording
from .injection import Injection

# Under these settings nobody sees the cache or the logits, and a row ends at the end token and nowhere else.
_PLAIN = {
    "latents",
    "max_new_tokens",
    "min_new_tokens",
    "max_length",
    "do_sample",
    "temperature",
    "top_k",
    "top_p",
    "repetition_penalty",
    "no_repeat_ngram_size",
    "num_return_sequences",
}
_ALWAYS_SAVED = {
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
    "use_cache",
    "transformers_version",
    "_from_model_config",
}
_SETTINGS = vars(GenerationConfig()).keys()


class Nudge(LogitsProcessor):
    """One that only adds to each row's own scores. It has no use for the logits of a row that has finished."""


class Decoding:
    """Keeps the projection of z between tokens and, given an `end_token`, stops computing the rows that wrote it.

    With a `vocabulary`, the decoder may leave out every other token, but for those that the editor offers.
    Unless it `restores` them, the finished rows have no logits.
    """

    def __init__(self, end_token: int | None, vocabulary: Tensor | None = None, restores: bool = True) -> None:
        self.end_token, self.vocabulary, self.restores = end_token, vocabulary, restores
        self.latents: Any = None
        self.injection: Any = None
        self.rows: Tensor | None = None  # those still computed; None means all

    def keep(self, latents: Any, injection: Injection) -> None:
        self.latents, self.injection = latents, injection if self.rows is None else injection.select(self.rows)

    def drop_finished(self, input_ids: Tensor, decoder_options: Mapping[str, Any]) -> None:
        cache = cache_in(decoder_options)
        if self.end_token is None or self.injection is None or cache is None:
            return
        going = (self.select(input_ids)[:, -1] != self.end_token).nonzero()[:, 0]
        rows = torch.arange(len(input_ids), device=going.device) if self.rows is None else self.rows
        if 0 < len(going) < len(rows):
            cache.reorder_cache(going)
            self.injection, self.rows = self.injection.select(going), rows[going]

    def select(self, tensor: Any) -> Any:
        return tensor if self.rows is None or tensor is None or len(tensor) == 1 else tensor[self.rows]

    def restore(self, logits: Tensor, count: int) -> Tensor:
        """Logits for all `count` rows. `generate` writes padding in a finished row, whatever its logits are."""
        if self.rows is None or not self.restores:
            return logits
        whole = logits.new_zeros(count, *logits.shape[1:])
        whole[self.rows] = logits
        return whole


def cache_in(decoder_options: Mapping[str, Any]) -> Cache | None:
    return next((value for value in decoder_options.values() if isinstance(value, Cache)), None)


def _end_token(settings: GenerationConfig) -> int | None:
    """The only one, if there is only one. The `Trainer` of some releases leaves it in a list."""
    given = settings.eos_token_id
    tokens = set(given) if isinstance(given, list) else {given}
    return tokens.pop() if len(tokens) == 1 else None


def plan_decoding(model: Any, settings: Mapping[str, Any], vocabulary: Tensor | None) -> dict[str, Any]:
    """What to add to these keyword arguments of `generate`: nothing, unless they are known to allow it."""
    saved = model.generation_config
    others = _named(settings, saved) - _PLAIN
    if all(isinstance(each, Nudge) for each in settings.get("logits_processor") or ()):
        others -= {"logits_processor"}
    if others - {"num_beams", "length_penalty"}:
        return {}
    # Beams move between rows. On an accelerator, finding the finished rows would wait for it at every token.
    drops = not others and model.device.type == "cpu" and is_tuned() and _end_token(saved) is not None
    layers = getattr(model.config.decoder, "layer_types", None) or ()
    drops &= set(layers) <= {"full_attention", "sliding_attention"}  # a recurrent layer's cache cannot
    plan: dict[str, Any] = {"_decoding": Decoding(_end_token(saved) if drops else None, vocabulary)}
    if drops and saved.use_cache is not False and model._is_stock() and is_plain_greedy(settings, saved):
        plan["custom_generate"] = greedy
    return plan


def greedy(
    model: Any, input_ids: Tensor, logits_processor: Any, stopping_criteria: Any, generation_config: Any, **options: Any
) -> Tensor:
    """Greedy search in which a finished row costs nothing. The stock loop copies and searches its logits to the end."""
    state, end = options["_decoding"], options["_decoding"].end_token
    state.restores, going = False, torch.ones(len(input_ids), dtype=torch.bool)
    padding = end if generation_config.pad_token_id is None else generation_config.pad_token_id
    options |= {"attention_mask": None, "logits_to_keep": 1, "return_dict": True}
    while going.any():
        options["position_ids"] = input_ids.new_full((1, 1), input_ids.shape[1] - 1)
        read = input_ids[:, -1:].masked_fill(~going[:, None], end)
        logits = model(read, _written=input_ids, **options).logits[:, -1]
        tokens = torch.full_like(read, padding)
        tokens[going, 0] = logits_processor(input_ids[going], logits).argmax(1)
        input_ids = torch.cat([input_ids, tokens], 1)
        going &= ~stopping_criteria(input_ids, None)
    return input_ids


def is_plain_greedy(settings: Mapping[str, Any], saved: GenerationConfig) -> bool:
    stays_greedy = not settings.get("do_sample") and not saved.do_sample and _end_token(saved) is not None
    return stays_greedy and _named(settings, saved) <= {"latents", "max_new_tokens", "do_sample"}


def read_or_write(model: Any, write: Callable[..., Tensor], settings: dict[str, Any]) -> Tensor:
    """What `write` would give. The editor is made to copy an unmoved wording, so such a row is only read."""
    config, ids, latents = model.config, model.generation_config, settings["latents"]
    wording = read_wording(latents, config.learned_size, config.decoder.vocab_size)
    room = model.max_decoder_tokens if settings.get("max_new_tokens") is None else settings["max_new_tokens"]
    check_integer("max_new_tokens", room, 1, model.max_decoder_tokens)
    is_read, end = wording.is_unmoved.tolist(), cast(int, _end_token(ids))
    if not any(is_read):
        return write(**settings)
    others = [row for row, read in enumerate(is_read) if not read]
    written = iter(write(**settings | {"latents": latents[others]}) if others else ())
    rows = [
        wording.tokens.new_tensor([ids.bos_token_id, *[*tokens, end][:room]]) if read else next(written)
        for tokens, read in zip(wording.sentences(), is_read, strict=True)
    ]
    return pad_sequence(rows, True, end if ids.pad_token_id is None else ids.pad_token_id)


def _named(settings: Mapping[str, Any], saved: GenerationConfig) -> set[str]:
    given = {name for name, value in settings.items() if not (name == "return_dict_in_generate" and not value)}
    # from_pretrained copies its overrides of the model's configuration here, where they mean nothing.
    return given | (saved.to_diff_dict().keys() & _SETTINGS) - _ALWAYS_SAVED
