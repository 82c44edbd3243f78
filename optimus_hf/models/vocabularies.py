"""A model records the tokenizers that it goes with, and refuses others."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from ..cpu.switch import is_transformed

_hashes: WeakKeyDictionary[Any, dict[tuple[int, int], str]] = WeakKeyDictionary()


def vocabulary_hash(tokenizer: Any, size: int) -> str:
    """Of the first `size` tokens, so that it still holds after `add_tokens`."""
    known, key = _hashes.setdefault(tokenizer, {}), (size, len(tokenizer))
    if key not in known:
        tokens = {token: number for token, number in tokenizer.get_vocab().items() if number < size}
        known[key] = hashlib.sha256(json.dumps(tokens, sort_keys=True).encode()).hexdigest()[:16]
    return known[key]


def describe(tokenizer: Any, size: int | None = None) -> dict[str, Any]:
    """An entry of `config.tokenizers`."""
    size = len(tokenizer) if size is None else size
    normalizer = getattr(getattr(tokenizer, "backend_tokenizer", None), "normalizer", None)
    lowercases = normalizer is not None and "a" in normalizer.normalize_str("A")
    return {"size": size, "hash": vocabulary_hash(tokenizer, size), "lowercases": lowercases}


def recorded(config: Any) -> dict[str, dict[str, Any]]:
    """By role. A recurrent model's configuration has fields of its own for this."""
    if getattr(config, "vocabulary_hash", None):
        return {"decoder": {"size": config.vocab_size, "hash": config.vocabulary_hash}}
    return config.tokenizers or {}


def record_tokenizers(config: Any, processor: Any) -> None:
    """Take `processor` for the model's own, with any tokens that were added to it."""
    if not getattr(config, "vocabulary_hash", None):
        config.tokenizers = {role: describe(tokenizer) for role, tokenizer in tokenizers_of(processor).items()}


def check_tokenizers(config: Any, tokenizers: Mapping[str, Any]) -> None:
    for role, wanted in recorded(config).items():
        if role in tokenizers and not wanted.items() <= describe(tokenizers[role], wanted["size"]).items():
            raise ValueError(
                f"The {role}'s tokenizer is not the one that this model was built with: its vocabulary, or its "
                "handling of capitals, differs. Load the model and its processor from one folder."
            )


def check_processor_matches(model: Any, processor: Any) -> None:
    """Refuse a processor whose tokens are not the model's."""
    if (wanted := list(model.config.conditions)) != (ours := list(processor.conditions)):
        raise ValueError(
            f"The processor's conditions are {ours}, and the model's are {wanted}. Load both from one folder."
        )
    expected = model.generation_config.bos_token_id, model.config.get_text_config().eos_token_id
    found = processor.tokenizer.bos_token_id, processor.tokenizer.eos_token_id
    if expected != found:
        raise ValueError(
            f"The processor's start and end tokens are {found}, and the model's are {expected}. Load both from one "
            "folder, or build both from the same backbones with the same add_boundary_tokens."
        )
    check_tokenizers(model.config, tokenizers_of(processor))


def check_ids(config: Any, role: str, ids: Tensor | None) -> None:
    """Refuse a token that has no embedding. Ids on an accelerator pass, since looking would wait for it."""
    if ids is None or not ids.is_cpu or is_transformed() or not ids.numel():
        return
    size = getattr(config, role, config).vocab_size
    if (largest := int(ids.max())) >= size:
        has_its_own = role == "encoder" and role in config.sub_configs
        owner, name = ("model.encoder", "encoder_tokenizer") if has_its_own else ("model", "tokenizer")
        raise ValueError(
            f"The {role} has {size:,} tokens, and the input holds token {largest:,}. After add_tokens, call "
            f"{owner}.resize_token_embeddings(len(processor.{name})), and train the model to use the new tokens."
        )


def tokenizers_of(processor: Any) -> dict[str, Any]:
    encoder = {"encoder": processor.encoder_tokenizer} if hasattr(processor, "encoder_tokenizer") else {}
    return {**encoder, "decoder": processor.tokenizer}
