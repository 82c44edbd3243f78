"""The settings of a classifier on an Optimus encoder."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from ...checks import check_choice, check_flag, check_format, check_integer, check_number
from ...saving.mixins import ConfigSavingMixin
from ...saving.parts import CLASSIFIER_TYPE
from .backbones import backbone_config
from .configuration_optimus import POOLINGS

FORMAT_VERSION = 1


class OptimusClassifierConfig(ConfigSavingMixin, PreTrainedConfig):
    """The configuration of `OptimusForSequenceClassification`.

    `num_labels`, `id2label` and `problem_type` are as everywhere in transformers. One label means regression.

    Args:
        encoder: the encoder's configuration, as an object or a dict.
        pooling: as in `OptimusConfig`.
        freeze_encoder: train the linear layer alone, on features computed without the encoder's dropout.
        classifier_dropout: the dropout on the pooled feature.
        summary_token_id: the id that the encoder's tokenizer puts in every input. Inputs without it are refused, since
            a VAE's folder also holds the decoder's tokenizer, whose ids would be misread in silence.
        tokenizers: as in `TextVAEConfig`.
    """

    model_type = CLASSIFIER_TYPE
    sub_configs = {"encoder": AutoConfig}

    encoder: Any = None
    pooling: str = "mean"
    freeze_encoder: bool = False
    classifier_dropout: float = 0.1
    summary_token_id: int | None = None
    tokenizers: dict[str, dict[str, Any]] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        check_format("format_version", self.format_version, FORMAT_VERSION)
        self.encoder = backbone_config("encoder", self.encoder or {"model_type": "bert"})
        super().__post_init__(**kwargs)
        self._check()

    def _check(self) -> None:
        check_integer("num_labels", self.num_labels)
        check_choice("pooling", self.pooling, POOLINGS)
        check_flag("freeze_encoder", self.freeze_encoder)
        check_number("classifier_dropout", self.classifier_dropout, 0, 1)
