"""What a checkpoint keeps beyond transformers' own files, and whether a run may continue from it."""

import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import PreTrainedConfig
from transformers.trainer import TRAINING_ARGS_NAME

from ..models.lora import lora_state
from .arguments import VAETrainingArguments
from .schedules import ObjectiveSettings

logger = logging.getLogger(__name__)

ARGUMENTS_NAME = "training_args.json"
# A checkpoint is a plain model, with any adapters merged. This file keeps them apart, for resuming.
LORA_STATE_NAME = "lora_state.safetensors"

_OBJECTIVE = [field.name for field in fields(ObjectiveSettings)]
# The optimiser's saved state fits only a run with the same trainable weights.
_MUST_MATCH = ("encoder_tuning", "decoder_tuning", "freeze_embeddings", "lora_rank", "lora_alpha")
_SHOULD_MATCH = (*_OBJECTIVE, "max_steps", "num_train_epochs", "gradient_accumulation_steps", "seed", "data_seed")
_NOT_DESIGN = {"encoder", "decoder", "beta", "decode_length", "format_version", "prior_components", *_OBJECTIVE}


def save_run_files(folder: Path, model: Any, args: VAETrainingArguments) -> None:
    (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle, which a later release might not open
    (folder / ARGUMENTS_NAME).write_text(args.to_json_string() + "\n", encoding="utf-8")
    if adapters := lora_state(model):
        save_file({key: value.contiguous() for key, value in adapters.items()}, folder / LORA_STATE_NAME)
    else:
        (folder / LORA_STATE_NAME).unlink(missing_ok=True)


def load_adapters(checkpoint: Path, model: Any) -> None:
    expected = lora_state(model)
    saved = load_file(checkpoint / LORA_STATE_NAME) if (checkpoint / LORA_STATE_NAME).is_file() else {}
    if saved.keys() != expected.keys():
        raise ValueError(f"{checkpoint / LORA_STATE_NAME} is missing, or fits other adapters than the model's.")
    model.load_state_dict(saved, strict=False)


def check_resumable(checkpoint: Path, model: Any, args: VAETrainingArguments) -> None:
    for name in ("config.json", "trainer_state.json"):
        if not (checkpoint / name).is_file():
            raise ValueError(f"{checkpoint} is not a whole checkpoint: it lacks {name}. Pass an earlier checkpoint-N.")
    saved_config = type(model.config).from_pretrained(checkpoint)
    design = {field.name for field in fields(model.config)} - {field.name for field in fields(PreTrainedConfig)}
    for name in sorted(design - _NOT_DESIGN):
        if (before := getattr(saved_config, name)) != (now := getattr(model.config, name)):
            raise ValueError(
                f"{checkpoint} holds a model of another design: its {name} is {before!r}, not {now!r}. "
                "Build the model as the first run did, or load it from the checkpoint."
            )
    if not (checkpoint / ARGUMENTS_NAME).is_file():  # written by the stock Trainer
        return
    saved = json.loads((checkpoint / ARGUMENTS_NAME).read_bytes())
    for name in (*_MUST_MATCH, *_SHOULD_MATCH):
        if name in saved and saved[name] != getattr(args, name):
            change = f"{checkpoint} was trained with {name}={saved[name]!r}, and this run has {getattr(args, name)!r}."
            if name in _MUST_MATCH:
                raise ValueError(f"{change} Resume with the settings in its {ARGUMENTS_NAME}.")
            logger.warning(f"{change} The result will differ from an unbroken run's.")
