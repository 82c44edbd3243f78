"""Which files make up each part of a saved model, and which saved things may replace each other."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

CARD_NAME = "README.md"
DELTA_NAME = "delta.safetensors"
ADAPTER_CONFIG_NAME = "adapter_config.json"  # peft's
LABEL_FILES = "label_conditional.json", "label_conditional.safetensors"
ARGUMENTS_NAME, STATE_NAME = "training_args.json", "trainer_state.json"
# A checkpoint is a plain model, with any adapters merged. This file keeps them apart, for resuming.
LORA_STATE_NAME = "lora_state.safetensors"
MOMENTUM_NAME = "momentum_encoder.safetensors"
RUN_FILES = ARGUMENTS_NAME, "training_args.bin", LORA_STATE_NAME, MOMENTUM_NAME
RESULT_FILES = "all_results.json", "train_results.json", "eval_results.json"

CLASSIFIER_TYPE, DIALOGUE_TYPE = "optimus-classifier", "optimus-dialogue"
VAE, CLASSIFIER, DIALOGUE = "a text VAE", "a classifier", "a dialogue model"

_WEIGHTS = re.compile(
    r"delta\.safetensors|model(?:\.(.+?))?(?:-\d{5}-of-\d{5})?\.safetensors|model\.safetensors\.index(?:\.(.+))?\.json"
)
_PROCESSOR = re.compile(
    r"processor_config\.json|(encoder_tokenizer/)?"
    r"(tokenizer(_config)?\.json|chat_template\.jinja|additional_chat_templates/[^/]+\.jinja)"
)
# Where the files of the parts are, as patterns for `Path.glob`.
PLACES = "*", "encoder_tokenizer/*", "additional_chat_templates/*", "encoder_tokenizer/additional_chat_templates/*"


def part_of(name: str) -> str | None:
    """The part that a file belongs to, if that part's files vary from save to save. Each `variant` is a part."""
    if found := _WEIGHTS.fullmatch(name):
        return f"weights {found[1] or found[2] or ''}".strip()
    if _PROCESSOR.fullmatch(name):
        return "processor"
    return "run" if name in RUN_FILES else None


def superseded(present: Iterable[str], written: Collection[str]) -> set[str]:
    """The files of `present` that are left over from a part that has been written anew."""
    parts = set(map(part_of, written)) - {None}
    return {name for name in present if part_of(name) in parts and name not in written}


def kind_of(settings: Mapping[str, Any]) -> str:
    """What a `config.json` describes, in words. The architectures of VAE are one kind."""
    model_type = settings.get("model_type")
    if model_type in (CLASSIFIER_TYPE, DIALOGUE_TYPE):
        return CLASSIFIER if model_type == CLASSIFIER_TYPE else DIALOGUE
    if model_type is None:
        return "a config.json of something else"
    return VAE if {"format_version", "latent_size"} <= settings.keys() else f"a {model_type} model"


def check_replaceable(place: object, found: str, kind: str | None) -> None:
    """Refuse to put `kind` where `found` is. `None` is a processor, which goes with any model of this package."""
    if found not in ((kind,) if kind else (VAE, CLASSIFIER, DIALOGUE)):
        raise ValueError(
            f"{place} holds {found}, which would be lost: {kind or 'a processor'} never replaces another kind of "
            "model. Choose another place, or delete what is there."
        )
