"""An Optimus model's encoder as a folder that sentence-transformers opens by itself, with the vectors of `embed`."""

import logging
import re
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import ModelCardData
from tokenizers import Regex, normalizers
from torch import nn
from transformers import AutoModel, PreTrainedTokenizerFast

from ..models.optimus.backbones import encoder_half, pooler_options
from ..models.optimus.modeling_optimus import OptimusForVAE
from ..saving.atomic import changing, finish_save, total_bytes
from ..saving.destinations import check_empty_folder
from ..saving.parts import CARD_NAME
from ..space import LatentSpace

logger = logging.getLogger(__name__)

_MODULES_NAME = "modules.json"
_POOLINGS = {"mean": "mean", "pooler": "cls", "summary": "lasttoken"}
_TRIALS = ["Two girls sing by the river.", " a  dog\n", "Zoe\u0308 paid [SEP] $5."]
_CARD = """\
---
{metadata}
---

# Sentence embeddings

The encoder of an optimus-hf text VAE. `SentenceTransformer` opens this folder, and gives unit vectors of {size}
numbers. They cannot be decoded without the VAE. Text over {limit} tokens is cut.
"""


def check_can_export(folder: Path, overwrite: bool) -> None:
    """Before the model is read."""
    try:
        import sentence_transformers  # noqa: F401
    except ImportError as error:
        raise ImportError("This export needs that library. Run `pip install sentence-transformers`.") from error
    finish_save(folder)
    if not (folder / _MODULES_NAME).is_file():
        check_empty_folder(folder)
    elif not overwrite:
        raise ValueError(f"{folder} already holds a model. Choose another folder, or pass --overwrite to replace it.")


def save_sentence_transformer(folder: Path, model: Any, processor: Any) -> int:
    """Returns the bytes written. The saved copy is opened and compared with `embed` before it takes its place."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    if not isinstance(model, OptimusForVAE):
        raise ValueError(f"sentence-transformers needs a transformer encoder, and a {type(model).__name__} has none.")
    config, width = model.config, model.config.encoder.hidden_size
    pooling, layers = (config.pooling, _layers(model)) if model.embedder is None else ("mean", [])
    with TemporaryDirectory() as scratch, changing(folder) as change:
        _whole_encoder(model.embedder or model.encoder).save_pretrained(scratch)
        _tidying_tokenizer(processor).save_pretrained(scratch)
        steps = [modules.Transformer(scratch), modules.Pooling(width, pooling_mode=_POOLINGS[pooling])]
        for weight, bias, activation in layers:
            steps.append(modules.Dense(width, len(weight), True, activation, init_weight=weight, init_bias=bias))
        whole = SentenceTransformer(modules=[*steps, modules.Normalize()], device="cpu")
        whole.save(str(change.staging), create_model_card=False)
        _check_agrees(SentenceTransformer(str(change.staging), device="cpu"), LatentSpace(model, processor, quiet=True))
        terms = {"license": (config.training_run or {}).get("metadata", {}).get("license")}
        metadata = ModelCardData(library_name="sentence-transformers", pipeline_tag="sentence-similarity", **terms)
        card = _CARD.format(metadata=metadata.to_yaml(), size=config._embedding_size, limit=processor.max_length)
        earlier = (folder / CARD_NAME).read_text("utf-8", "replace") if (folder / CARD_NAME).is_file() else card
        if _without_values(earlier) == _without_values(card):
            (change.staging / CARD_NAME).write_text(card, encoding="utf-8")
        else:
            logger.warning(f"{folder / CARD_NAME} has been edited, so it is left as it is. Check its licence.")
        return total_bytes(change.staging)


def _without_values(card: str) -> str:
    return re.sub(r"(?m)^license: .*\n|\d+", "", card)


def _whole_encoder(encoder: Any) -> Any:
    """Of the class that `AutoModel` opens, of which a VAE may keep only the encoder half."""
    config = deepcopy(encoder.config)
    whole = AutoModel.from_config(config, **pooler_options(config, "pooler"))
    encoder_half(whole).load_state_dict(encoder.state_dict(), strict=False)
    whole.get_input_embeddings().load_state_dict(encoder.get_input_embeddings().state_dict())
    return whole


def _tidying_tokenizer(processor: Any) -> Any:
    """One that does what `tidy` and `tokenize` do. A family's own class would put its own normaliser back."""
    own = processor.encoder_tokenizer
    backend = deepcopy(own.backend_tokenizer)
    spaces = normalizers.Replace(Regex(r"[\s\x1c-\x1f]+"), " ")
    tidying = [normalizers.Replace("\ufeff", ""), spaces, normalizers.Strip(), normalizers.NFC()]
    backend.normalizer = normalizers.Sequence([*tidying, *([] if backend.normalizer is None else [backend.normalizer])])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=processor.max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        **own.special_tokens_map,
    )


@torch.no_grad()
def _layers(model: Any) -> list[tuple[torch.Tensor, torch.Tensor, nn.Module]]:
    """The pooler's, and the posterior head as one affine map. Unit length undoes the division in a layer norm."""
    head = model.posterior_head
    weight, bias = head.linear.weight[: head.size].clone(), torch.zeros(head.size)
    if isinstance(head.norm, nn.LayerNorm):
        weight = weight - weight.mean(0)
    elif isinstance(head.norm, nn.BatchNorm1d):
        norm: Any = head.norm
        gain = head.scale / (norm.running_var + norm.eps).sqrt()
        weight, bias = gain[:, None] * weight, (0 if head.shift is None else head.shift) - gain * norm.running_mean
    layers: list[Any] = [(weight, bias, nn.Identity())]
    if model.config.pooling == "pooler":
        dense = getattr(model.encoder.pooler, "dense", model.encoder.pooler)
        layers.insert(0, (dense.weight.detach(), dense.bias.detach(), nn.Tanh()))
    return layers


def _check_agrees(exported: Any, space: LatentSpace) -> None:
    texts = [_TRIALS[row] for row in space.processor._readable(_TRIALS)] or ["a"]
    if not torch.allclose(exported.encode(texts, convert_to_tensor=True), space.embed(texts), atol=1e-4, rtol=0):
        raise ValueError(
            "sentence-transformers has no modules that give this model's vectors, so nothing was saved. Use "
            "LatentSpace.embed or SentenceVectorizer."
        )
