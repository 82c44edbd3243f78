"""What a checkpoint keeps beyond transformers' own files, and whether a run may continue from it."""

import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import PreTrainedConfig, TrainerCallback
from transformers.trainer import TRAINING_ARGS_NAME

from ..models.configuration import SCHEDULED
from ..models.lora import adapter_layers, lora_state
from ..models.vocabularies import check_tokenizers, tokenizers_of
from ..saving.parts import ARGUMENTS_NAME, LORA_STATE_NAME, MOMENTUM_NAME
from ..saving.run_uploads import weight_files
from .arguments import VAETrainingArguments
from .checkpoints import is_whole, missing_file
from .fingerprint import TEXT_KEY, Fingerprint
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
    *("delta", "training_run", "format_version", "tokenizers", "saved_class"),
    *_OBJECTIVE,
    *SCHEDULED,
}


def save_run_files(folder: Path, model: Any, args: VAETrainingArguments, fingerprint: Fingerprint | None) -> None:
    (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle, which a later release might not open
    settings = {**args.to_dict(), "world_size": args.world_size, TEXT_KEY: fingerprint and fingerprint.text}
    (folder / ARGUMENTS_NAME).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    for name, tensors in ((LORA_STATE_NAME, lora_state(model)), (MOMENTUM_NAME, model.run_state)):
        if tensors:
            save_file({key: value.contiguous() for key, value in tensors.items()}, folder / name)


class RestoreRunFiles(TrainerCallback):
    """Completes what `Trainer` loads from a checkpoint. It goes first, so that other callbacks see the whole model."""

    def __init__(self, checkpoint: Path | None) -> None:
        self._checkpoint = checkpoint

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if (checkpoint := self._checkpoint) is None:
            return
        # Each step sets these, but a run that is resumed at its end takes no step.
        saved = type(model.config).from_pretrained(checkpoint)
        names = {"beta", *_OBJECTIVE, *SCHEDULED} & {field.name for field in fields(saved)}
        model.config.update({name: getattr(saved, name) for name in names})
        _load_adapters(checkpoint, model)
        if any(regularizer.keeps_state for regularizer in model.regularizers):
            _load_run_state(checkpoint / MOMENTUM_NAME, model)

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if args.load_best_model_at_end and state.best_model_checkpoint and Path(state.best_model_checkpoint).is_dir():
            _load_adapters(Path(state.best_model_checkpoint), model)


def _load_run_state(path: Path, model: Any) -> None:
    try:
        # A tensor left in the file's buffer is aligned differently, which changes the rounding of its products.
        model.run_state = {name: value.clone() for name, value in load_file(path).items()}
    except (OSError, SafetensorError):
        logger.warning(
            f"{path} is missing or damaged, so a regulariser's state, such as a momentum encoder, starts anew. The "
            "result will differ from an unbroken run's."
        )


def _load_adapters(checkpoint: Path, model: Any) -> None:
    saved = load_file(checkpoint / LORA_STATE_NAME) if (checkpoint / LORA_STATE_NAME).is_file() else {}
    if _shapes(saved) != _shapes(lora_state(model)):
        raise ValueError(f"{checkpoint / LORA_STATE_NAME} is missing, or fits other adapters than the model's.")
    if saved:
        model.load_state_dict(saved, strict=False)


def excuse_known_keys(model: Any, strays: tuple[list[str], ...]) -> None:
    """A hook for `load_state_dict`. A checkpoint holds tied weights once, and adapted layers in a file of their own."""
    known = (*model.all_tied_weights_keys, *(f"{name}." for name in adapter_layers(model)))
    for keys in strays:
        keys[:] = [key for key in keys if not key.startswith(known)]


def check_resumable(
    checkpoint: Path, model: Any, processor: Any, args: VAETrainingArguments, fingerprint: Fingerprint | None
) -> None:
    """Refuse a checkpoint that is not whole or does not fit, and point out what else has changed since."""
    if name := missing_file(checkpoint, args):
        raise ValueError(
            f"{checkpoint} cannot be resumed: {name} is missing or damaged. Pass an earlier checkpoint-N, or "
            "start a new run from its weights."
        )
    # The stock Trainer writes none. They come first, since other data gives a recurrent model another design too.
    if is_whole(checkpoint / ARGUMENTS_NAME):
        _check_settings(checkpoint, json.loads((checkpoint / ARGUMENTS_NAME).read_bytes()), args, fingerprint)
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
    _check_weights(checkpoint, model)


def _check_settings(checkpoint: Path, saved: dict[str, Any], args: Any, fingerprint: Fingerprint | None) -> None:
    for name in (*_MUST_MATCH, *_SHOULD_MATCH):
        if name in saved and saved[name] != getattr(args, name):
            change = f"{checkpoint} was trained with {name}={saved[name]!r}, and this run has {getattr(args, name)!r}."
            if name in _MUST_MATCH:
                raise ValueError(f"{change} Resume with the settings in its {ARGUMENTS_NAME}.")
            logger.warning(f"{change} The result will differ from an unbroken run's.")
    if fingerprint:
        fingerprint.check(checkpoint, saved)


def _check_weights(checkpoint: Path, model: Any) -> None:
    """`Trainer` would only warn of weights that it finds no place for."""
    saved: dict[str, tuple[int, ...]] = {}
    for path in map(checkpoint.joinpath, weight_files(checkpoint)):
        if path.suffix == ".safetensors" and path.is_file():
            with safe_open(path, "pt") as file:
                saved |= {name: tuple(file.get_slice(name).get_shape()) for name in file.offset_keys()}
    strays = sorted({name for name, _ in saved.items() ^ _shapes(model.state_dict()).items()})
    excuse_known_keys(model, (strays,))
    if saved and strays:  # FSDP may have files of its own instead
        raise ValueError(
            f"The weights in {checkpoint} belong to other backbones: {len(strays)} differ from the model's, such as "
            f"{strays[0]}. Build the model as the first run did, or load it from the checkpoint."
        )


def _shapes(tensors: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}
