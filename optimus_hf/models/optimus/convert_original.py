"""Checkpoints of the original Optimus code (ChunyuanLI/Optimus) -> a model and a processor.

Only the two `pytorch_model.bin` files are opened, by torch's weights-only loader, which runs no pickled code. The
other `.bin` files pickle the training arguments and hold no weight that these two lack.
"""

import json
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import BertConfig, GPT2Config

from ..vocabularies import record_tokenizers
from . import backbones
from .configuration_optimus import OptimusConfig
from .modeling_optimus import OptimusForVAE
from .processing_optimus import MAX_LENGTH, OptimusProcessor

# The original saves no tokenizer files. Its released models use these two.
ENCODER_TOKENIZER = "google-bert/bert-base-cased"
DECODER_TOKENIZER = "openai-community/gpt2"

# The original's config.json files also hold settings of its own fork of transformers, which must not carry over.
_BERT_FIELDS = """vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act
    hidden_dropout_prob attention_probs_dropout_prob max_position_embeddings type_vocab_size layer_norm_eps"""
_GPT2_FIELDS = "n_positions n_embd n_layer n_head resid_pdrop embd_pdrop attn_pdrop layer_norm_epsilon"

_RENAMED = {
    "encoder.linear.weight": "posterior_head.linear.weight",
    "decoder.transformer.linear.weight": "to_memory.linear.weight",
    "decoder.transformer.linear_emb.weight": "to_embedding.weight",
}
_CAUSAL_MASK = re.compile(r"decoder\.transformer\.h\.\d+\.attn\.bias")


def convert_original(
    folder: Path,
    injection: str = "both",
    encoder_tokenizer: str = ENCODER_TOKENIZER,
    decoder_tokenizer: str = DECODER_TOKENIZER,
) -> tuple[OptimusForVAE, OptimusProcessor]:
    """Convert a `checkpoint-N` folder. The original does not record which `injection` it was trained with."""
    parts = {role: _find_part(folder, role) for role in ("encoder", "decoder")}
    found = {f"{role}.{key}": value for role, part in parts.items() for key, value in _read_weights(part).items()}
    required = [*_RENAMED, "decoder.transformer.wte.weight"]
    if missing := [key for key in required if key not in found]:
        raise ValueError(f"{folder} lacks the weight {missing[0]}. Pass a checkpoint saved by the original Optimus.")
    weights = {_RENAMED.get(key, key): value for key, value in found.items() if not _CAUSAL_MASK.fullmatch(key)}

    tokenizer = backbones.load_decoder_tokenizer(decoder_tokenizer, add_boundary_tokens=True)
    config = OptimusConfig(
        encoder=BertConfig(**_read_settings(parts["encoder"], _BERT_FIELDS)),
        decoder=GPT2Config(
            **_read_settings(parts["decoder"], _GPT2_FIELDS),
            **backbones.boundary_ids(tokenizer),
            vocab_size=len(weights["decoder.transformer.wte.weight"]),
            activation_function="gelu_pytorch_tanh",
        ),
        latent_size=len(weights["posterior_head.linear.weight"]) // 2,
        injection=injection,
    )
    max_length = min(config.encoder.max_position_embeddings, config.decoder.n_positions, MAX_LENGTH)
    processor = OptimusProcessor(tokenizer, backbones.load_tokenizer(encoder_tokenizer), max_length)
    for role, size in (("encoder", len(processor.encoder_tokenizer)), ("decoder", len(tokenizer))):
        if (expected := getattr(config, role).vocab_size) != size:
            raise ValueError(
                f"The checkpoint's {role} has {expected:,} tokens, and its tokenizer has {size:,}. "
                f"Name the tokenizer it was trained with, using --{role}-tokenizer."
            )

    # The original keeps both projections even when one is switched off.
    if not config.uses_memory:
        del weights["to_memory.linear.weight"]
    if not config.uses_embedding:
        del weights["to_embedding.weight"]
    record_tokenizers(config, processor)
    model = OptimusForVAE(config)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The weights in {folder} do not fit its config.json files: copy it again. {error}") from error
    return model.eval(), processor


def _find_part(folder: Path, role: str) -> Path:
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}. Pass an original Optimus checkpoint-N folder.")
    parts = sorted(folder.glob(f"checkpoint-{role}-*"))
    if len(parts) != 1:
        raise ValueError(
            f"{folder} holds {len(parts)} checkpoint-{role}-N folders. Pass an original Optimus checkpoint-N folder, "
            "with one checkpoint-encoder-N and one checkpoint-decoder-N inside."
        )
    for name in ("config.json", "pytorch_model.bin"):
        if not (parts[0] / name).is_file():
            raise ValueError(f"{parts[0] / name} is missing. Copy the whole checkpoint again.")
    return parts[0]


def _read_weights(part: Path) -> dict[str, Tensor]:
    path = part / "pytorch_model.bin"
    problem = f"{path} is damaged, or holds pickled objects besides tensors, which are never loaded. Copy it again."
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise ValueError(problem) from error
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise ValueError(problem)
    return weights


def _read_settings(part: Path, names: str) -> dict[str, Any]:
    path = part / "config.json"
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error}). Copy it again.") from error
    return {name: settings[name] for name in names.split() if name in settings}
