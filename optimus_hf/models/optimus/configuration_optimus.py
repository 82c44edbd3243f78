"""The settings of an Optimus model."""

import logging
from typing import Any

from transformers import AutoConfig

from ...checks import check_choice, check_flag, check_integer, check_positive
from ...latent.wording import MAX_VOCABULARY, code_size
from ..configuration import MAX_WIDTH, TextVAEConfig
from .backbones import SUMMARY_LAST, backbone_config, pooler_options

logger = logging.getLogger(__name__)

INJECTIONS = ("both", "memory", "embedding")
POOLINGS = ("pooler", "mean", "summary")
MAX_WORDING_TOKENS = 2048
# What a recipe adds to a trained model, with the values of a model that has none of it.
NO_ADDITIONS: dict[str, Any] = {"directions": None, "rewrites": None, "typography": None}
NO_ADDITIONS |= dict.fromkeys(("rewrite_cues", "opinion_tokens", "phrasebook_bytes", "embedder_vocabulary"), 0)


class OptimusConfig(TextVAEConfig):
    """The configuration of `OptimusForVAE`. The defaults are the paper's design.

    Its base class, `TextVAEConfig`, describes the settings that all architectures share, such as `latent_size`.

    Args:
        encoder, decoder: the backbones' configurations, as objects or dicts.
        injection: how the decoder reads z. `"memory"` gives every layer extra positions to attend to, `"embedding"`
            adds a projection of z to every token, and `"both"` does both.
        pooling: `"pooler"`, `"mean"` over tokens, or the state of XLNet's `"summary"` token. The default is the pooler
            or the summary token, if the encoder has one.
        memory_slots: how many extra positions each layer gets.
        shared_key_value: whether a slot's key is also its value. The default is true for one slot only.
        position_offset: the position of the start token, 0 or 1. The default is 1 with the paper's memory, else 0.
        wording_tokens: how many of a sentence's tokens z stores, beside its learned part. 0 is plain Optimus.
            `latent_size` is then twice `learned_size`, plus 6 for each token, plus 6.
        rewrites, rewrite_cues: the kinds of edit that the model's rewriter knows, if it has one, and the number of
            directions by which it recognises them.
        opinion_tokens: the size of the vocabulary in which the rewriter turns opinions.
        typography: the tokens of curly apostrophes, which the rewriter reads as straight ones, and of other characters
            outside ASCII, which it leaves alone.
        phrasebook_bytes: the size of the rewriter's table of phrases that mean the same, for `LatentSpace.vary`.
        embedder_vocabulary: if not 0, the model keeps its encoder as it was pretrained, with this many tokens, for
            `LatentSpace.embed`.
        initializer_range: the standard deviation of the posterior head's first weights.
        injection_initializer_range: the same for the maps from z into the decoder.
        backbones: for `"encoder"` and `"decoder"`, the `name` and `revision` that it was built from. A delta adds the
            `fingerprint` of its weights.
    """

    model_type = "optimus"
    sub_configs = {"encoder": AutoConfig, "decoder": AutoConfig}

    encoder: Any = None
    decoder: Any = None  # get_text_config() finds the decoder by this name
    injection: str = "both"
    pooling: str | None = None
    memory_slots: int = 1
    shared_key_value: bool | None = None
    position_offset: int | None = None
    wording_tokens: int = 0
    rewrites: list[str] | None = None
    rewrite_cues: int = 0
    opinion_tokens: int = 0
    typography: dict[str, Any] | None = None
    phrasebook_bytes: int = 0
    embedder_vocabulary: int = 0
    initializer_range: float = 0.02
    injection_initializer_range: float = 0.02
    backbones: dict[str, dict[str, Any]] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self.encoder = backbone_config("encoder", self.encoder or {"model_type": "bert"})
        self.decoder = backbone_config("decoder", self.decoder or {"model_type": "gpt2"})
        check_choice("injection", self.injection, INJECTIONS)
        check_integer("memory_slots", self.memory_slots)
        check_positive("initializer_range", self.initializer_range)
        check_positive("injection_initializer_range", self.injection_initializer_range)
        super().__post_init__(**kwargs)

        own_pooling = "summary" if self.encoder.model_type in SUMMARY_LAST else "mean"
        own_pooling = "pooler" if pooler_options(self.encoder, None) else own_pooling
        if self.pooling is None:
            self.pooling = own_pooling
        if self.shared_key_value is None:
            self.shared_key_value = self.memory_slots == 1
        if self.position_offset is None:
            self.position_offset = int(self.uses_memory and self.shared_key_value is True)
        check_choice("pooling", self.pooling, POOLINGS)
        check_flag("shared_key_value", self.shared_key_value)
        check_integer("position_offset", self.position_offset, 0, 1)
        if self.pooling not in (own_pooling, "mean"):
            part = "pooler" if self.pooling == "pooler" else "summary token at the end"
            choices = " or ".join(map(repr, dict.fromkeys((own_pooling, "mean"))))
            raise ValueError(f"A {self.encoder.model_type} encoder has no {part}. Set pooling to {choices}.")

    @property
    def learned_size(self) -> int:
        return (self.latent_size - code_size(self.wording_tokens)) // 2 if self.wording_tokens else self.latent_size

    @property
    def _embedding_size(self) -> int:
        return self.encoder.hidden_size if self.embedder_vocabulary else self.learned_size

    def _settle(self) -> None:
        check_integer("wording_tokens", self.wording_tokens, 0, MAX_WORDING_TOKENS)
        if self.wording_tokens and (self.learned_size < 1 or self.latent_size % 2):
            raise ValueError(
                f"With {self.wording_tokens} wording_tokens, latent_size must be {code_size(self.wording_tokens)} plus "
                f"twice the size of the learned part; got {self.latent_size}."
            )
        if self.wording_tokens and self.decoder.vocab_size > MAX_VOCABULARY:
            raise ValueError(f"A wording suits a vocabulary of up to {MAX_VOCABULARY:,}. Set wording_tokens to 0.")
        if self.rewrites and not self.wording_tokens:
            raise ValueError("A rewriter edits the wording, so it needs wording_tokens.")
        super()._settle()

    def backbone_source(self, role: str) -> dict[str, Any]:
        """The entry of `backbones` for a role. A model in format 1 has only the name."""
        return {"name": getattr(self, role).name_or_path, "revision": None, **(self.backbones or {}).get(role, {})}

    @property
    def uses_memory(self) -> bool:
        """Whether z reaches the decoder as memory slots."""
        return self.injection != "embedding"

    @property
    def uses_embedding(self) -> bool:
        """Whether z is added to the decoder's token embeddings."""
        return self.injection != "memory"


def with_latent_size(settings: dict[str, Any]) -> dict[str, Any]:
    """A new model's settings, with `learned_size` turned into `latent_size`.

    A `latent_size` is always the whole width. Given on top of a recipe that has a wording, it makes a plain model.
    """
    settings = dict(settings)
    learned, tokens = settings.pop("learned_size", None), settings.get("wording_tokens", 0)
    check_integer("wording_tokens", tokens, 0, MAX_WORDING_TOKENS)
    if "latent_size" not in settings:
        learned = OptimusConfig.latent_size if learned is None else learned
        check_integer("learned_size", learned, 1, MAX_WIDTH)
        return settings | {"latent_size": 2 * learned + code_size(tokens) if tokens else learned}
    if tokens and learned is None:
        raise ValueError("With wording_tokens, latent_size follows from learned_size. Give that in its place.")
    if not tokens and learned is not None and "wording_tokens" not in settings:
        raise ValueError("Without a wording, learned_size and latent_size are the same. Give one of them.")
    if tokens:
        logger.warning(
            f"A latent size of {settings['latent_size']} makes a plain model, with no wording, which does not give "
            "sentences back exactly. To keep the wording, set learned_size (--learned-size) in its place."
        )
    return settings | {"wording_tokens": 0}
