"""The settings of an Optimus model."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from ...checks import check_choice, check_flag, check_integer, check_positive
from ..configuration import TextVAEConfig
from .backbones import ENCODERS, check_supported

INJECTIONS = ("both", "memory", "embedding")
POOLINGS = ("pooler", "mean", "summary")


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

        family = ENCODERS[self.encoder.model_type]
        own_pooling = "pooler" if family.has_pooler else "summary" if family.summary_last else "mean"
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


def backbone_config(role: str, value: Any) -> PreTrainedConfig:
    is_dict = isinstance(value, dict)
    check_supported(role, value.get("model_type") if is_dict else getattr(value, "model_type", value))
    return AutoConfig.for_model(**value) if is_dict else value
