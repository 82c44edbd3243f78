"""Opening any pretrained model as an encoder or a decoder, and the few ways in which their families differ."""

import os
import re
import sys
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any, NoReturn

import torch
from safetensors import SafetensorError
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_MAPPING,
    AutoConfig,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file, logging

from ...saving.sources import read_settings
from .attention import LATENT_ATTENTION

Source = str | os.PathLike[str]
Revision = str | Sequence[str | None] | None

BOUNDARY_TOKENS = {"pad_token": "<PAD>", "bos_token": "<BOS>", "eos_token": "<EOS>"}  # in the original's order
NO_MEMORY = "its attention cannot read memory slots. Set injection to 'embedding'"

# The exceptions, by model type. Other families need no entry.
# Positions are numbered from pad_token_id + 1.
_POSITIONS_FOLLOW_PADDING = re.compile(r".*roberta.*|camembert|data2vec-text|esm|ibert|longformer|luke|mpnet|xmod")
# The summary token ends the sentence, and padding goes on the left.
SUMMARY_LAST = ("xlnet",)
# Weights that encoding one sentence never reads. XLNet's serve its pretraining and token types.
_UNUSED_WEIGHTS = {"xlnet": "mask_emb|seg_embed|r_s_bias", "longformer": "_global", "luke": "entity|2[we]_query"}
# Each sentence stands alone: no states are cached, and bi_data would reverse the positions of half a batch.
_SETTINGS = {"xlnet": {"use_mems_eval": False, "use_mems_train": False, "bi_data": False}}


def refuse(role: str, model_type: Any, reason: str) -> NoReturn:
    raise ValueError(f"A model of type {model_type!r} cannot be the {role}: {reason}.")


def backbone_config(role: str, value: Any) -> PreTrainedConfig:
    """An object or a dict, as a configuration that may suit the role. Any role but "encoder" takes a causal model."""
    model_type = value.get("model_type") if isinstance(value, dict) else getattr(value, "model_type", value)
    if model_type not in CONFIG_MAPPING:
        refuse(role, model_type, "transformers does not know that type. Upgrade it, or register the type with it")
    config = AutoConfig.for_model(**value) if isinstance(value, dict) else value
    kind, reads_text = type(config), hasattr(config, "vocab_size") and hasattr(config, "hidden_size")
    if role == "encoder":
        if kind not in MODEL_MAPPING or not reads_text:
            refuse(role, model_type, "it is not a text model that AutoModel opens, such as BERT")
    # transformers would also load BERT as a causal model, which then sees the words it is to predict.
    elif kind not in MODEL_FOR_CAUSAL_LM_MAPPING or kind in MODEL_FOR_MASKED_LM_MAPPING or not reads_text:
        refuse(role, model_type, "it is not a causal language model, such as GPT-2")
    return config


def hub_options(revision: Revision, **shared: Any) -> list[dict[str, Any]]:
    """The encoder's and the decoder's."""
    pair = revision if isinstance(revision, tuple | list) else [revision] * 2
    if len(pair) != 2 or not all(isinstance(each, str | None) for each in pair):
        raise ValueError(f"revision must be a string, or a pair: the encoder's and the decoder's; got {revision!r}.")
    return [shared | {"revision": each} for each in pair]


def load_config(role: str, source: Source, **hub: Any) -> PreTrainedConfig:
    if (settings := read_settings(source, **hub)).get("model_type") in CONFIG_MAPPING:
        settings = AutoConfig.from_pretrained(source, trust_remote_code=False, **hub)
    config = backbone_config(role, getattr(settings, "text_config", settings))
    config.update(_SETTINGS.get(config.model_type, {}))
    return config


def set_dropout(config: PreTrainedConfig, rate: float) -> None:
    for name, value in config.to_dict().items():
        if re.search("dropout|pdrop", name) and type(value) in (int, float):
            setattr(config, name, float(rate))


def _model_class(role: str, config: PreTrainedConfig) -> Any:
    found = (MODEL_MAPPING if role == "encoder" else MODEL_FOR_CAUSAL_LM_MAPPING)[type(config)]
    return found[0] if isinstance(found, tuple) else found


def load_model(
    role: str, source: Source, config: PreTrainedConfig, dtype: torch.dtype, **options: Any
) -> PreTrainedModel:
    try:
        model, missing = read_model(role, source, config, dtype, **options)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"The weights of {source} cannot be read: download or save it again. ({error})") from error
    except KeyError as error:  # a family that looks its attention up in a table of its own
        if error.args == (LATENT_ATTENTION,):
            refuse(role, config.model_type, NO_MEMORY)
        raise
    # RoBERTa is published without its pooler, which then trains from scratch like the latent's own layers.
    if lacking := sorted(key for key in missing if not key.startswith("pooler.")):
        raise ValueError(f"{source} lacks {len(lacking)} weights, such as {lacking[0]}. Use a complete checkpoint.")
    return model


def load_decoder(
    source: Source, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, dtype: torch.dtype, **options: Any
) -> PreTrainedModel:
    """A decoder with an embedding for each of `tokenizer`'s tokens, and with its boundary ids."""
    decoder = load_model("decoder", source, config, dtype, **options)
    if len(tokenizer) > decoder.config.vocab_size:
        decoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)  # N(0, 0.02²), as the original
    decoder.config.update(boundary_ids(tokenizer))
    return decoder


def read_model(
    role: str, source: Source, config: PreTrainedConfig, dtype: torch.dtype, **options: Any
) -> tuple[PreTrainedModel, set[str]]:
    """A backbone and the weights it lacks. Heads left unused are expected, so transformers' report is not shown."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:  # not through an Auto class, which asks the Hub for an adapter even with local_files_only
        whole, report = _model_class(role, config).from_pretrained(
            source, config=config, dtype=dtype, output_loading_info=True, use_kernels=False, **options
        )
    finally:
        logging.set_verbosity(verbosity)
    model = encoder_half(whole) if role == "encoder" else whole
    prefix = next(name and f"{name}." for name, part in whole.named_modules() if part is model)
    return model, {key.removeprefix(prefix) for key in report["missing_keys"] if key.startswith(prefix)}


def describe_source(source: Source, **hub: Any) -> dict[str, Any]:
    """Where a backbone that has just been loaded can be found again: a folder, or a Hub id and its commit."""
    if os.path.isdir(source):
        return {"name": os.path.abspath(source), "revision": None}
    snapshot = Path(cached_file(source, "config.json", **hub | {"local_files_only": True})).parent
    return {"name": os.fspath(source), "revision": snapshot.name}


def pooler_options(config: PreTrainedConfig, pooling: str | None) -> dict[str, bool]:
    """Empty if the encoder has no pooler to ask for. An unused one would crash distributed training."""
    has_pooler = "add_pooling_layer" in signature(_model_class("encoder", config).__init__).parameters
    return {"add_pooling_layer": pooling == "pooler"} if has_pooler else {}


def encoder_half(model: PreTrainedModel) -> PreTrainedModel:
    """Of a model such as T5 or BART. Any other is all encoder."""
    return model.get_encoder() if "decoder_input_ids" in signature(model.forward).parameters else model


def prepare_encoder(model: PreTrainedModel, pooling: str | None) -> PreTrainedModel:
    encoder = encoder_half(model)
    if encoder.config.model_type == "xlnet":  # its attention is built in float32, whatever type is asked for
        encoder.to(encoder.get_input_embeddings().weight.dtype)
    # A parameter that gets no gradient would crash distributed training. As a buffer it is still saved and loaded.
    unused = _UNUSED_WEIGHTS.get(encoder.config.model_type)
    for path, weight in list(encoder.named_parameters()):
        if (unused and re.search(unused, path)) or (path.startswith("pooler.") and pooling != "pooler"):
            owner, _, name = path.rpartition(".")
            delattr(encoder.get_submodule(owner), name)
            encoder.get_submodule(owner).register_buffer(name, weight.detach())
    return encoder


def max_positions(config: PreTrainedConfig) -> int:
    """How many tokens a backbone can read. Relative positions have no limit."""
    if (limit := getattr(config, "max_position_embeddings", None) or -1) < 0:
        return sys.maxsize
    return limit - (config.pad_token_id + 1 if _POSITIONS_FOLLOW_PADDING.fullmatch(config.model_type) else 0)


def vocabulary_head(decoder: PreTrainedModel) -> Any:
    """Hidden states -> logits. It is the decoder's own linear layer, unless the decoder then caps or scales them."""
    head, config = decoder.get_output_embeddings(), decoder.config
    if cap := getattr(config, "final_logit_softcapping", None):  # Gemma 2
        return lambda hidden: (head(hidden) / cap).tanh() * cap
    scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)  # Cohere, Granite
    return head if scale == 1 else lambda hidden: head(hidden) * scale


def load_tokenizer(source: Source, **hub: Any) -> PreTrainedTokenizerBase:
    problem = f"No tokenizer could be loaded from {source}. Check the name, or save the tokenizer beside the weights."
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, **hub)
    except (OSError, ValueError) as error:
        raise ValueError(problem) from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what transformers builds when the files are missing
        raise ValueError(problem)
    return tokenizer


def load_decoder_tokenizer(source: Source, add_boundary_tokens: bool, **hub: Any) -> PreTrainedTokenizerBase:
    """The decoder's tokenizer, with a start, an end and a padding token."""
    tokenizer = load_tokenizer(source, **hub)
    if add_boundary_tokens:
        for name, token in BOUNDARY_TOKENS.items():  # one at a time, which fixes the order of their ids
            tokenizer.add_special_tokens({name: token})
    if tokenizer.eos_token is None:
        raise ValueError(f"The tokenizer of {source} has no end token. Pass add_boundary_tokens=True to add one.")
    tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def boundary_ids(owner: Any) -> dict[str, Any]:
    """The start, end and padding ids of a tokenizer or a configuration."""
    return {f"{name}_id": getattr(owner, f"{name}_id", None) for name in BOUNDARY_TOKENS}
