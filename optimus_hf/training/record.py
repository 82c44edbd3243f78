"""What a finished run leaves in `config.training_run`, for the model card."""

import json
import math
from pathlib import Path
from typing import Any

from transformers import Trainer
from transformers.trainer_utils import has_length
from transformers.utils import CONFIG_NAME

from ..models.card import public_name
from ..saving.folders import saving_in
from ..saving.hub import listed
from .callbacks import BetaScheduleCallback
from .monitor import kept_step

_SETTINGS = (
    *("per_device_train_batch_size", "gradient_accumulation_steps", "world_size", "seed", "bf16"),
    *("learning_rate", "new_weights_learning_rate", "lr_scheduler_type"),
    "sampled_softmax",
)
_BACKBONE_SETTINGS = ("encoder_tuning", "decoder_tuning", "freeze_embeddings")


def describe_run(trainer: Trainer, collapsed: bool) -> dict[str, Any]:
    dataset, start = trainer.train_dataset, trainer.model.name_or_path
    return {
        "data": getattr(getattr(dataset, "info", None), "dataset_name", None),
        "sentences": len(dataset) if has_length(dataset) else None,
        "steps": kept_step(trainer.args, trainer.state),
        "continued_from": public_name(str(start)) if start else None,
        "settings": _settings(trainer),
        "results": results_of(trainer.args, trainer.state),
        "collapsed": collapsed,
    }


def inherited(earlier: dict[str, Any] | None) -> dict[str, Any]:
    """What a share-alike model passes on to its fine-tunes: the licence, and the credit for its data."""
    earlier = earlier or {}
    licence = earlier.get("metadata", {}).get("license")
    if "-sa-" not in str(licence):
        return {}
    credits = "; ".join(filter(None, (earlier.get("earlier_data"), earlier.get("data"))))
    return {"earlier_data": credits or None, "metadata": {"license": licence}}


def _amended(run: dict[str, Any] | None, given: dict[str, Any]) -> dict[str, Any]:
    """`run` with what the arguments of `Trainer.create_model_card` add to it."""
    run = dict(run or {})
    for argument, key in (("model_name", "title"), ("finetuned_from", "continued_from"), ("dataset", "data")):
        if given.get(argument):
            run[key] = ", ".join(listed(given[argument]))
    for argument, key in (("language", "language"), ("tags", "tags"), ("dataset_tags", "datasets")):
        if given.get(argument):
            run["metadata"] = {**run.get("metadata", {}), key: listed(given[argument])}
    if given.get("license"):
        run["metadata"] = {**run.get("metadata", {}), "license": given["license"]}
    return run


def write_card(trainer: Trainer, given: dict[str, Any]) -> None:
    """Amend the record, and write the card in `output_dir`."""
    config, folder = trainer.model.config, Path(trainer.args.output_dir)
    before, config.training_run = config.training_run, _amended(config.training_run, given) or None
    if not trainer.is_world_process_zero():
        return
    with saving_in(folder, config, trainer.hub_model_id or str(folder)) as staging:
        # Copies of a model get their cards from its saved configuration, so that changes too, if it is this run's.
        if before != config.training_run and (path := folder / CONFIG_NAME).is_file():
            saved = json.loads(path.read_bytes())
            if saved.get("training_run", 0) == before:
                text = json.dumps(saved | {"training_run": config.training_run}, indent=2, sort_keys=True)
                (staging / CONFIG_NAME).write_text(text + "\n", encoding="utf-8")


def training_figures(args: Any, state: Any) -> dict[str, float]:
    """The last logged terms of the loss, up to the step whose weights were kept."""
    step = kept_step(args, state)
    logs = (entry for entry in reversed(state.log_history) if "nll" in entry and entry["step"] <= step)
    last: dict[str, float] = next(logs, {})
    return {name: last[name] for name in ("nll", "kl", "beta", "contrastive", "editing") if name in last}


def results_of(args: Any, state: Any) -> dict[str, float]:
    """Those terms, and the latest evaluation of the kept weights."""
    results, ended = training_figures(args, state), False
    for entry in state.log_history:
        ended = ended or "train_loss" in entry
        if "eval_loss" in entry and (ended or entry["step"] == kept_step(args, state)):
            results |= {name: value for name, value in entry.items() if name.startswith("eval_")}
    return {
        name: float(value)
        for name, value in results.items()
        if isinstance(value, int | float) and math.isfinite(value) and not name.endswith(("time", "_per_second"))
    }


def _settings(trainer: Trainer) -> dict[str, Any]:
    """A fixed list, since the arguments also hold paths and a token."""
    args = trainer.args
    settings = {name: getattr(args, name) for name in _SETTINGS + _BACKBONE_SETTINGS * bool(trainer.model._backbones())}
    if args.auto_find_batch_size:  # the size that was found, in place of the one that was asked for
        settings["per_device_train_batch_size"] = trainer._train_batch_size // max(args.n_gpu, 1)
        settings["auto_find_batch_size"] = True
    if "lora" in (args.encoder_tuning, args.decoder_tuning):
        settings["lora_rank"] = args.lora_rank
    for callback in trainer.callback_handler.callbacks:
        # The callback's own settings come before the arguments'.
        if trainer.model.config._has_kl and isinstance(callback, BetaScheduleCallback):
            settings |= {
                name: getattr(callback._settings, name) for name in ("beta_schedule", "beta_max", "kl_threshold")
            }
    return {name: getattr(value, "value", value) for name, value in settings.items()}
