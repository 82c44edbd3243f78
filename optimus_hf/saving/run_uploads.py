"""Pushing a trainer's run to the Hub. Its files are named one by one, since the folder may hold the user's own."""

import json
import logging
import shutil
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers import Trainer
from transformers.integrations import TensorBoardCallback, rewrite_logs
from transformers.utils import CONFIG_NAME, GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import PushInProgress

from .hub import Upload, hub_errors, listed, open_repository
from .local_paths import without_local_paths
from .parts import ARGUMENTS_NAME, CARD_NAME, DELTA_NAME, LORA_STATE_NAME, MOMENTUM_NAME, STATE_NAME
from .sources import check_has_backbones
from .stub import STUB_NAME

logger = logging.getLogger(__name__)

_WITH_CHECKPOINTS = ("checkpoint", "all_checkpoints")
_RESUMING_FILES = (
    *(STATE_NAME, LORA_STATE_NAME, MOMENTUM_NAME, "optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state.pth"),
    *("pytorch_model_fsdp.bin", "optimizer.bin"),
)
_background = cache(partial(ThreadPoolExecutor, max_workers=1))


def open_run_repository(trainer: Trainer, token: str | None, private: bool | None) -> None:
    args = trainer.args
    state = trainer.accelerator.state.fsdp_plugin.state_dict_type if trainer.is_fsdp_enabled else "FULL_STATE_DICT"
    is_sharded = trainer.is_deepspeed_enabled or "FULL_STATE_DICT" not in str(state)
    if args.push_to_hub and args.hub_strategy in _WITH_CHECKPOINTS and is_sharded:
        raise ValueError(
            "The checkpoints of DeepSpeed and of FSDP's sharded state hold local paths, so they are not uploaded. "
            "Set hub_strategy to 'every_save' or 'end', or use FSDP's FULL_STATE_DICT."
        )
    if trainer.is_world_process_zero():
        name = args.hub_model_id or Path(args.output_dir).absolute().name
        with hub_errors(name):
            trainer.hub_model_id = open_repository(name, **_access(args, token, private))


def save_and_push(trainer: Trainer, message: str | None, about: dict[str, Any], **options: Any) -> Any:
    """`about` is for `create_model_card`."""
    if trainer.args.save_delta:
        check_has_backbones(trainer.model.config, public=True)
    if trainer.hub_model_id is None or options["private"]:
        trainer.init_hf_repo(options["token"], options["private"])
    trainer.callback_handler.on_push_begin(trainer.args, trainer.state, trainer.control)
    trainer.save_model(_internal_call=True)  # on every process: a sharded model is gathered
    if not trainer.is_world_process_zero():
        return None
    about["model_name"] = about.get("model_name") or trainer.hub_model_id.split("/")[-1]
    about["tags"] = list(dict.fromkeys(listed(about.get("tags")) + listed(trainer.model.model_tags)))
    trainer.create_model_card(**about)
    return push_saved(trainer, message, Path(trainer.args.output_dir, CARD_NAME), **options)


def push_saved(trainer: Trainer, message: str | None, card: Path | None = None, **options: Any) -> Any:
    """Upload the model that is saved in `output_dir`."""
    if trainer.push_in_progress is not None:
        trainer.push_in_progress.wait_until_done()
    upload = Upload(partial(_gather, trainer, Path(trainer.args.output_dir)), trainer.model.config, local_card=card)
    return _send(trainer, upload, message, **options)


def push_checkpoint(trainer: Trainer, checkpoint: Path) -> None:
    args, state = trainer.args, trainer.state
    is_busy = trainer.push_in_progress is not None and not trainer.push_in_progress.is_done()
    if not trainer.is_world_process_zero() or args.hub_strategy == "end" or (is_busy and not args.hub_always_push):
        return
    trainer.callback_handler.on_push_begin(args, state, trainer.control)

    def gather(folder: Path) -> None:
        _gather(trainer, checkpoint, folder)
        if args.hub_strategy in _WITH_CHECKPOINTS:
            name = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
            states = (f"rng_state_{rank}.pth" for rank in range(args.world_size))
            _copy_model(trainer, checkpoint, folder / name, also=[*_RESUMING_FILES, *states])

    try:
        upload = Upload(gather)  # a copy, since the checkpoint may be deleted before it has gone up
    except OSError as error:
        logger.warning(f"{checkpoint} was not pushed: it could not be copied to the temporary folder. {error}")
        return
    progress = f"epoch {int(state.epoch)}" if args.save_strategy == "epoch" else f"step {state.global_step}"
    _send(trainer, upload, f"Training in progress, {progress}", blocking=False)


def _send(
    trainer: Trainer, upload: Upload, message: str | None, blocking: bool = True, revision: Any = None, **access: Any
) -> Any:
    options = _access(trainer.args, **access) | {"revision": revision or trainer.args.hub_revision}
    send = partial(upload.send, trainer.hub_model_id, commit_message=message, **options)
    if blocking:
        return send()
    job = _background().submit(send)
    job.add_done_callback(_report_failure)
    trainer.push_in_progress = PushInProgress([job])  # one thread sends them in order, so this one ends last
    return job


def _access(args: Any, token: str | None = None, private: bool | None = None) -> dict[str, Any]:
    private = args.hub_private_repo if private is None else private
    return {"token": args.hub_token if token is None else token, "private": private}


def _report_failure(job: Future[Any]) -> None:
    if not job.cancelled() and (error := job.exception()):
        logger.warning(f"A push to the Hub failed. {error}")


def _gather(trainer: Trainer, source: Path, destination: Path) -> None:
    """The model and the run's logs. TensorBoard's files hold paths and the host's name, so its curves are made anew."""
    _copy_model(trainer, source, destination)
    if not trainer.state.log_history:
        return
    trainer.state.save_to_json(str(destination / STATE_NAME))
    if not any(isinstance(callback, TensorBoardCallback) for callback in trainer.callback_handler.callbacks):
        return
    library = import_module("torch.utils.tensorboard" if find_spec("tensorboard") else "tensorboardX")
    with library.SummaryWriter(str(destination / "runs")) as writer:
        for entry in without_local_paths(trainer.state.log_history):
            step = entry.pop("step")
            for name, value in rewrite_logs(entry).items():
                if isinstance(value, int | float):
                    writer.add_scalar(name, value, step)
    [events] = (destination / "runs").iterdir()
    events.rename(events.with_name("events.out.tfevents.0"))


def _copy_model(trainer: Trainer, source: Path, destination: Path, also: Iterable[str] = ()) -> None:
    destination.mkdir(exist_ok=True)
    for name in (CONFIG_NAME, GENERATION_CONFIG_NAME, ARGUMENTS_NAME, STUB_NAME, *weight_files(source), *also):
        if (source / name).is_file():
            shutil.copyfile(source / name, destination / name)
    save_processor(trainer, destination)  # saved again, since only it knows which files are its own


def save_processor(trainer: Trainer, folder: Path) -> None:
    """What the stock trainer saves beside the model."""
    given = trainer.processing_class
    if (processor := getattr(trainer.data_collator, "tokenizer", None) if given is None else given) is not None:
        processor.save_pretrained(folder)


def weight_files(folder: Path) -> list[str]:
    if (folder / CONFIG_NAME).is_file() and json.loads((folder / CONFIG_NAME).read_bytes()).get("delta"):
        return [DELTA_NAME]
    if (folder / SAFE_WEIGHTS_NAME).is_file() or not (index := folder / SAFE_WEIGHTS_INDEX_NAME).is_file():
        return [SAFE_WEIGHTS_NAME]
    return [index.name, *set(json.loads(index.read_bytes())["weight_map"].values())]
