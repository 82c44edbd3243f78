"""The supported backbones: what differs between their families, and how their tokenizers are prepared."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file, logging

from ...saving.sources import read_model_type

BOUNDARY_TOKENS = {"pad_token": "<PAD>", "bos_token": "<BOS>", "eos_token": "<EOS>"}  # in the original's order


@dataclass(frozen=True)
class Family:
    dropouts: tuple[str, ...]  # the configuration's dropout fields
    has_pooler: bool = False
    positions_follow_padding_id: bool = False  # RoBERTa numbers positions from pad_token_id + 1
    summary_last: bool = False  # the summary token ends the sentence, and padding goes on the left
    unused_weights: tuple[str, ...] = ()  # those that encoding one sentence never reads


_BERT_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob")

ENCODERS = {
    "bert": Family(_BERT_DROPOUTS, has_pooler=True),  # MiniLM too
    "roberta": Family(_BERT_DROPOUTS, has_pooler=True, positions_follow_padding_id=True),
    "xlm-roberta": Family(_BERT_DROPOUTS, has_pooler=True, positions_follow_padding_id=True),
    "distilbert": Family(("dropout", "attention_dropout")),
    # mask_emb starts the query stream of pretraining. The other two are read only with token types.
    "xlnet": Family(("dropout",), summary_last=True, unused_weights=("mask_emb", "seg_embed", "r_s_bias")),
}
# A decoder belongs here only if its layers call transformers' attention interface: others would ignore the memory.
DECODERS = {
    "gpt2": Family(("embd_pdrop", "attn_pdrop", "resid_pdrop")),
    "llama": Family(("attention_dropout",)),  # SmolLM2 too
    "gpt_neox": Family(("hidden_dropout", "attention_dropout")),
}
FAMILIES: Mapping[str, Mapping[str, Family]] = {"encoder": ENCODERS, "decoder": DECODERS}


def check_supported(role: str, model_type: Any) -> None:
    if model_type not in FAMILIES[role]:
        raise ValueError(
            f"A model of type {model_type!r} cannot be the {role}. Supported {role}s: {', '.join(FAMILIES[role])}."
        )


def load_config(role: str, source: str | os.PathLike[str]) -> PreTrainedConfig:
    check_supported(role, read_model_type(source))
    config = AutoConfig.from_pretrained(source)
    if config.model_type == "xlnet":
        # Each sentence stands alone: no states are cached, and bi_data would reverse the positions of half a batch.
        config.update({"use_mems_eval": False, "use_mems_train": False, "bi_data": False})
    return config


def load_model(
    auto_class: Any, source: str | os.PathLike[str], config: PreTrainedConfig, dtype: torch.dtype, **options: Any
) -> PreTrainedModel:
    try:
        model, missing = read_model(auto_class, source, config, dtype, **options)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"The weights of {source} cannot be read: download or save it again. ({error})") from error
    # RoBERTa is published without its pooler, which then trains from scratch like the latent's own layers.
    if lacking := sorted(key for key in missing if not key.startswith("pooler.")):
        raise ValueError(f"{source} lacks {len(lacking)} weights, such as {lacking[0]}. Use a complete checkpoint.")
    return model


def read_model(
    auto_class: Any, source: str | os.PathLike[str], config: PreTrainedConfig, dtype: torch.dtype, **options: Any
) -> tuple[PreTrainedModel, set[str]]:
    """A backbone and the weights it lacks. Heads left unused are expected, so transformers' report is not shown."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        model, report = auto_class.from_pretrained(
            source, config=config, dtype=dtype, output_loading_info=True, **options
        )
    finally:
        logging.set_verbosity(verbosity)
    return model, set(report["missing_keys"])


def describe_source(source: str | os.PathLike[str]) -> dict[str, Any]:
    """Where a backbone that has just been loaded can be found again: a folder, or a Hub id and its commit."""
    if os.path.isdir(source):
        return {"name": os.path.abspath(source), "revision": None}
    snapshot = Path(cached_file(source, "config.json", local_files_only=True)).parent
    return {"name": os.fspath(source), "revision": snapshot.name}


def pooler_options(config: PreTrainedConfig, pooling: str | None) -> dict[str, bool]:
    """A pooler that is never used would crash distributed training, so it is not built."""
    return {"add_pooling_layer": pooling == "pooler"} if ENCODERS[config.model_type].has_pooler else {}


def prepare_encoder(encoder: PreTrainedModel) -> None:
    if encoder.config.model_type == "xlnet":  # its attention is built in float32, whatever type is asked for
        encoder.to(encoder.get_input_embeddings().weight.dtype)
    # A parameter that gets no gradient would crash distributed training. As a buffer it is still saved and loaded.
    for module in encoder.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if name in ENCODERS[encoder.config.model_type].unused_weights:
                delattr(module, name)
                module.register_buffer(name, weight.detach())


def encoder_positions(config: PreTrainedConfig) -> int:
    """How many tokens an encoder can read."""
    if config.max_position_embeddings < 0:  # relative positions have no limit
        return sys.maxsize
    reserved = config.pad_token_id + 1 if ENCODERS[config.model_type].positions_follow_padding_id else 0
    return config.max_position_embeddings - reserved


def load_tokenizer(source: str | os.PathLike[str]) -> PreTrainedTokenizerBase:
    problem = f"No tokenizer could be loaded from {source}. Check the name, or save the tokenizer beside the weights."
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
    except (OSError, ValueError) as error:
        raise ValueError(problem) from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what transformers builds when the files are missing
        raise ValueError(problem)
    return tokenizer


def load_decoder_tokenizer(source: str | os.PathLike[str], add_boundary_tokens: bool) -> PreTrainedTokenizerBase:
    """The decoder's tokenizer, with a start, an end and a padding token."""
    tokenizer = load_tokenizer(source)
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
