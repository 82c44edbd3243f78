"""What a checkpoint keeps beyond transformers' own files, and whether a run may continue from it."""

import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import PreTrainedConfig
from transformers.trainer import TRAINING_ARGS_NAME

from ..models.configuration import SCHEDULED
from ..models.lora import lora_state
from ..models.vocabularies import check_tokenizers, tokenizers_of
from ..saving.parts import ARGUMENTS_NAME, LORA_STATE_NAME, MOMENTUM_NAME
from .arguments import VAETrainingArguments
from .data_record import DataRecord
from .last_checkpoint import is_whole, missing_file
from .schedules import ObjectiveSettings

logger = logging.getLogger(__name__)

_OBJECTIVE = [field.name for field in fields(ObjectiveSettings)]
# The optimiser's saved state fits only a run with the same trainable weights, and it brings its own rates.
_MUST_MATCH = (
    *("encoder_tuning", "decoder_tuning", "freeze_embeddings", "lora_rank", "lora_alpha"),
    *("optim", "learning_rate", "new_weights_learning_rate", "weight_decay"),
)
_SHOULD_MATCH = (
    *_OBJECTIVE,
    *("max_steps", "num_train_epochs", "lr_scheduler_type", "warmup_steps"),
    *("per_device_train_batch_size", "gradient_accumulation_steps", "world_size"),
    *("seed", "data_seed", "sampled_softmax"),
)
_NOT_DESIGN = {
    *("encoder", "decoder", "backbones", "beta", "decode_length", "prior_components"),
    *("delta", "training_run", "format_version", "tokenizers"),
    *_OBJECTIVE,
    *SCHEDULED,
}


def save_run_files(folder: Path, model: Any, args: VAETrainingArguments, data: DataRecord | None) -> None:
    (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle, which a later release might not open
    settings = {**args.to_dict(), "world_size": args.world_size, **(data.saved() if data else {})}
    (folder / ARGUMENTS_NAME).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    for name, tensors in ((LORA_STATE_NAME, lora_state(model)), (MOMENTUM_NAME, model._momentum.weights)):
        if tensors:
            save_file({key: value.contiguous() for key, value in tensors.items()}, folder / name)


def load_schedule(checkpoint: Path, model: Any) -> None:
    """What each step sets on the configuration. A run that is resumed at its end takes no step."""
    saved = type(model.config).from_pretrained(checkpoint)
    names = {"beta", *_OBJECTIVE, *SCHEDULED} & {field.name for field in fields(saved)}
    model.config.update({name: getattr(saved, name) for name in names})


def load_momentum(checkpoint: Path, model: Any) -> None:
    if not model.config.deterministic:
        return
    try:
        # A tensor left in the file's buffer is aligned differently, which changes the rounding of its products.
        model._momentum.weights = {name: value.clone() for name, value in load_file(checkpoint / MOMENTUM_NAME).items()}
    except (OSError, SafetensorError):
        logger.warning(
            f"{checkpoint / MOMENTUM_NAME} is missing or damaged, so the momentum encoder starts from the model's "
            "weights. The result will differ from an unbroken run's."
        )


def load_adapters(checkpoint: Path, model: Any) -> None:
    expected = lora_state(model)
    saved = load_file(checkpoint / LORA_STATE_NAME) if (checkpoint / LORA_STATE_NAME).is_file() else {}
    if saved.keys() != expected.keys():
        raise ValueError(f"{checkpoint / LORA_STATE_NAME} is missing, or fits other adapters than the model's.")
    model.load_state_dict(saved, strict=False)


def check_resumable(
    checkpoint: Path, model: Any, processor: Any, args: VAETrainingArguments, data: DataRecord | None
) -> None:
    """Refuse a checkpoint that is not whole or does not fit, and point out what else has changed since."""
    if name := missing_file(checkpoint, args):
        raise ValueError(
            f"{checkpoint} cannot be resumed: {name} is missing or damaged. Pass an earlier checkpoint-N, or "
            "start a new run from its weights."
        )
    has_settings = is_whole(checkpoint / ARGUMENTS_NAME)  # the stock Trainer writes none
    saved = json.loads((checkpoint / ARGUMENTS_NAME).read_bytes()) if has_settings else {}
    if saved and data is not None:  # first, since other data gives a recurrent model another design too
        data.check(checkpoint, saved, args)
    saved_config = type(model.config).from_pretrained(checkpoint)
    design = {field.name for field in fields(model.config)} - {field.name for field in fields(PreTrainedConfig)}
    for name in sorted(design - _NOT_DESIGN):
        if (before := getattr(saved_config, name)) != (now := getattr(model.config, name)):
            raise ValueError(
                f"{checkpoint} holds a model of another design: its {name} is {before!r}, not {now!r}. "
                "Build the model as the first run did, or load it from the checkpoint."
            )
    if processor is not None:
        check_tokenizers(saved_config, tokenizers_of(processor))
    for name in (*_MUST_MATCH, *_SHOULD_MATCH):
        if name in saved and saved[name] != getattr(args, name):
            change = f"{checkpoint} was trained with {name}={saved[name]!r}, and this run has {getattr(args, name)!r}."
            if name in _MUST_MATCH:
                raise ValueError(f"{change} Resume with the settings in its {ARGUMENTS_NAME}.")
            logger.warning(f"{change} The result will differ from an unbroken run's.")
