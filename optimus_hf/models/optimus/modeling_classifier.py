"""A linear classifier on the pooled feature of an Optimus encoder."""

import os
import posixpath
from contextlib import suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.loss.loss_utils import ForSequenceClassificationLoss
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import cached_file, can_return_tuple

from ...checks import check_flag, check_integer
from ...cpu.switch import is_transformed
from ...saving.mixins import SavingMixin
from ...saving.parts import CLASSIFIER_TYPE
from ...saving.sources import HUB_OPTIONS, ORIGINS, hub_options_in, locate, read_settings
from ..adapter_folders import adapter_named, base_of
from ..base import load_strictly
from ..lora import merged_weights
from ..options import check_gives_attentions, refuse_options
from ..vocabularies import check_ids, describe
from . import backbones
from .configuration_classifier import OptimusClassifierConfig
from .configuration_optimus import OptimusConfig
from .modeling_optimus import OptimusForVAE
from .pooling import pooled_features

_ENCODER_OPTIONS = ("position_ids", "output_hidden_states", "output_attentions")
_SETTINGS = ("id2label", "label2id", "problem_type", "freeze_encoder", "classifier_dropout")


class OptimusForSequenceClassification(SavingMixin, PreTrainedModel):
    """The encoder of an Optimus VAE under dropout and one linear layer: for sentences, pairs and regression.

    As in the paper, the layer reads the encoder's pooled feature, and not z. `from_pretrained` builds one from a VAE,
    or opens a saved one. Its inputs come from `processor.encoder_tokenizer`, or from the processor itself.
    """

    config_class = OptimusClassifierConfig
    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a mean, which Trainer must divide by the accumulation steps
    _supports_sdpa = True

    def __init__(self, config: OptimusClassifierConfig) -> None:
        if not isinstance(config, OptimusClassifierConfig):
            raise ValueError(
                "A classifier needs an OptimusClassifierConfig. To build one on a VAE, use from_pretrained."
            )
        config._check()  # from_pretrained sets its keyword arguments on a configuration that is already built
        super().__init__(config)
        encoder = AutoModel.from_config(config.encoder, **backbones.pooler_options(config.encoder, config.pooling))
        self.encoder = backbones.prepare_encoder(encoder, config.pooling)
        config.encoder = self.encoder.config
        self.encoder.requires_grad_(not config.freeze_encoder)
        self.dropout = nn.Dropout(config.classifier_dropout)
        self.classifier = nn.Linear(config.encoder.hidden_size, config.num_labels)
        self.post_init()

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: str | os.PathLike[str] | None = None,
        *args: Any,
        original_encoder: bool | None = False,
        **kwargs: Any,
    ) -> Any:
        """Open a saved classifier, or put a new layer on the encoder of an Optimus VAE, by default the shipped one.

        Args:
            original_encoder: True takes the pretrained encoder that the VAE started from, and False the one that it
                trained. None takes that of `LatentSpace.embed`: the original, if the model keeps it.
            **kwargs: fields of `OptimusClassifierConfig`, such as `num_labels` and `freeze_encoder`, and transformers'
                own options. The weights are float32 unless `dtype` is given.
        """
        if original_encoder is not None:
            check_flag("original_encoder", original_encoder)
        source = locate(pretrained_model_name_or_path)
        named = dict(kwargs)
        base, options, _ = base_of(adapter := adapter_named(source, named), named)
        model_type = read_settings(base, **options).get("model_type")
        if model_type == OptimusConfig.model_type:
            loaded = cls._from_vae(source := adapter, original_encoder, *args, **named)
        elif model_type != CLASSIFIER_TYPE:
            raise ValueError(
                f"{source} is neither an Optimus VAE nor a classifier built on one: its model type is {model_type!r}. "
                "Pass a folder written by `optimus-hf train --architecture optimus`."
            )
        elif original_encoder:
            raise ValueError(f"{source} is a classifier, and original_encoder needs the VAE that it was built on.")
        else:
            loaded = load_strictly(super().from_pretrained, source, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.encoder.requires_grad_(not model.config.freeze_encoder)  # loading makes every weight trainable
        ORIGINS[model] = source, hub_options_in(kwargs)
        return loaded

    @classmethod
    def _from_vae(cls, source: str, original: bool | None, *args: Any, **kwargs: Any) -> Any:
        hub = {name: kwargs.pop(name) for name in HUB_OPTIONS if name in kwargs}
        given = kwargs.pop("config", None)  # the Auto class has read the VAE's, and put the labels on it
        settings = {name: getattr(given, name) for name in _SETTINGS if hasattr(given, name)}
        settings |= {name: kwargs.pop(name) for name in (*_SETTINGS, "num_labels") if name in kwargs}
        check_integer("num_labels", settings.get("num_labels", 1))
        base, base_hub, _ = base_of(source, hub)
        vae = OptimusConfig.from_pretrained(base, **base_hub)
        config = OptimusClassifierConfig(encoder=deepcopy(vae.encoder), pooling=vae.pooling, **settings)
        config.pad_token_id = vae.encoder.pad_token_id  # else Trainer warns that the tokenizer's differs
        config.label2id = {name: index for index, name in config.id2label.items()}
        with suppress(ValueError):  # a model can be saved without its processor
            tokenizer = load_encoder_tokenizer(source, hub)
            config.summary_token_id, config.tokenizers = tokenizer.cls_token_id, {"encoder": describe(tokenizer)}
        config.tokenizers = vae.tokenizers or config.tokenizers

        if original:
            encoder = _original_encoder(vae, hub)
        else:
            model = OptimusForVAE.from_pretrained(source, **hub)
            encoder = model.encoder if original is False else _embedding_encoder(model)
        weights = encoder.state_dict(prefix="encoder.")
        weights["classifier.weight"] = 0.02 * torch.randn(config.num_labels, config.encoder.hidden_size)
        weights["classifier.bias"] = torch.zeros(config.num_labels)
        return load_strictly(super().from_pretrained, None, *args, config=config, state_dict=weights, **kwargs)

    def save_pretrained(
        self, save_directory: Any, is_main_process: bool = True, state_dict: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Save the model. peft's adapters are merged into the saved weights, and stay attached in memory."""
        with merged_weights(self, state_dict) as weights:
            super().save_pretrained(save_directory, is_main_process, weights, *args, **kwargs)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> Any:
        """Make room for tokens added to the tokenizer."""
        return self.encoder.resize_token_embeddings(*args, **kwargs)

    def train(self, mode: bool = True) -> "OptimusForSequenceClassification":
        """As in torch, except that a frozen encoder stays in evaluation mode."""
        super().train(mode)
        self.encoder.train(mode and not self.config.freeze_encoder)
        return self

    def features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """The pooled feature that the linear layer reads, `[batch, hidden]`, from the encoder tokenizer's output."""
        return self._encode(input_ids, attention_mask, token_type_ids)[0]

    def _encode(
        self, input_ids: Tensor, attention_mask: Tensor | None, token_type_ids: Tensor | None, **options: Any
    ) -> tuple[Tensor, Any]:
        if input_ids.shape[1] > (limit := backbones.max_positions(self.config.encoder)):
            raise ValueError(f"The input has {input_ids.shape[1]} tokens, and the encoder takes {limit}. Truncate it.")
        summary = self.config.summary_token_id
        if summary is not None and not is_transformed() and not (input_ids == summary).any(1).all():
            raise ValueError(
                f"An input lacks the encoder's summary token (id {summary}), so it comes from another tokenizer. Use "
                "processor.encoder_tokenizer: AutoTokenizer finds the decoder's in a VAE's folder."
            )
        check_ids(self.config, "encoder", input_ids)
        # XLNet's token types would change even a single sentence's feature from the one that the VAE learned.
        typed = token_type_ids is not None and getattr(self.config.encoder, "type_vocab_size", 0) > 1
        types = {"token_type_ids": token_type_ids} if typed else {}
        return pooled_features(self.encoder, self.config.pooling, input_ids, attention_mask, **types, **options)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        """`logits`, and with `labels` the `loss`: cross-entropy, or squared error if there is one label.

        Given an `OptimusProcessor`'s batch, it reads the encoder's inputs and passes over the decoder's.
        """
        refuse_options(kwargs, "the classifier finds the summary token among input_ids", "inputs_embeds")
        check_gives_attentions(self.encoder, kwargs)
        if encoder_input_ids is not None:
            input_ids, attention_mask = encoder_input_ids, encoder_attention_mask
            if labels is not None and labels.ndim == 2 and labels.shape[1] > 1 and not labels.is_floating_point():
                labels = None  # the decoder's tokens
        if input_ids is None:
            raise ValueError("The classifier needs input_ids: pass the output of processor.encoder_tokenizer.")
        options = {name: kwargs[name] for name in _ENCODER_OPTIONS if kwargs.get(name) is not None}
        features, encoded = self._encode(input_ids, attention_mask, token_type_ids, **options)
        logits = self.classifier(self.dropout(features.to(self.classifier.weight.dtype)))
        loss = None
        if labels is not None:
            labels = labels.float() if self.config.num_labels == 1 else labels
            loss = ForSequenceClassificationLoss(labels, logits.float(), self.config)
        return SequenceClassifierOutput(loss, logits, encoded.hidden_states, encoded.attentions)


def load_encoder_tokenizer(source: str, hub: dict[str, Any]) -> PreTrainedTokenizerBase:
    """The tokenizer of a VAE's encoder, or of a classifier saved with it or with the whole processor."""
    source, hub, _ = base_of(source, hub)
    root = hub.get("subfolder") or ""
    is_classifier = read_settings(source, **hub).get("model_type") == CLASSIFIER_TYPE
    for folder in (posixpath.join(root, "encoder_tokenizer"), *[root] * is_classifier):
        options = hub | {"subfolder": folder}
        with suppress(OSError, ValueError):
            if cached_file(source, "tokenizer.json", **options):  # without it, transformers would build an empty one
                return AutoTokenizer.from_pretrained(source, **options)
    raise ValueError(f"The encoder's tokenizer is missing from {source}, or damaged. Save it beside the weights.")


def _embedding_encoder(model: OptimusForVAE) -> PreTrainedModel:
    """The embedder, if there is one. Tokens that were added since have the trained encoder's embeddings."""
    if model.embedder is None:
        return model.encoder
    known, trained = model.config.embedder_vocabulary, model.encoder.get_input_embeddings().weight
    if len(trained) > known:
        model.embedder.resize_token_embeddings(len(trained), mean_resizing=False).weight.data[known:] = trained[known:]
    return model.embedder


def _original_encoder(config: OptimusConfig, hub: dict[str, Any]) -> PreTrainedModel:
    source = config.backbone_source("encoder")
    if not source["name"]:
        raise ValueError("This VAE does not record the encoder that it started from. Leave out original_encoder.")
    options = {name: value for name, value in hub.items() if name != "subfolder"} | {"revision": source["revision"]}
    options |= backbones.pooler_options(config.encoder, config.pooling)
    return backbones.load_model("encoder", source["name"], config.encoder, torch.float32, **options)
