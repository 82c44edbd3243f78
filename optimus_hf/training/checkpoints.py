"""The checkpoints in a run's folder: which are whole, which are half written, and which a new run replaces."""

import json
import logging
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback

from ..saving.atomic import LOCK, STAGING, finish_save
from ..saving.destinations import check_model_folder
from ..saving.folders import Overwrite, check_folder
from ..saving.parts import STATE_NAME, VAE
from ..saving.stub import STUB_NAME

logger = logging.getLogger(__name__)

_PART = re.compile(
    r"(model(-\d+-of-\d+)?|lora_state|momentum_encoder)\.safetensors(\.index\.json)?|encoder_tokenizer"
    r"|(optimizer|scheduler|scaler)\.(pt|bin)|rng_state(_\d+)?\.pth|pytorch_model_fsdp.*|\.tmp.*"
    r"|(\w+_config|tokenizer|trainer_state)\.json|training_args\.(json|bin)|" + re.escape(STUB_NAME)
)


def last_whole_checkpoint(args: Any) -> str | None:
    """The checkpoint to resume from, the same on every process.

    Half-written ones are renamed. Left in place, they could outlast a whole one when the Trainer deletes the oldest.
    """
    [found] = broadcast_object_list([_search(args) if args.process_index == 0 else None])
    return found


def _search(args: Any) -> str | None:
    finish_save(args.output_dir)  # which may delete an earlier run's checkpoints
    folders = [path for path in Path(args.output_dir).glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    for checkpoint in sorted(folders, key=lambda path: -int(path.name.split("-")[1])):
        name = missing_file(checkpoint, args)
        if name is None:
            return str(checkpoint)
        if is_whole(checkpoint / STATE_NAME) or not was_being_saved(checkpoint):
            logger.warning(f"Passed over {checkpoint}: {name} is missing or damaged.")
            continue
        aside = checkpoint.with_name(f"half-written-{checkpoint.name}")
        shutil.rmtree(aside, ignore_errors=True)
        checkpoint.rename(aside)
        logger.warning(f"Passed over {checkpoint}, which was half written. It is now {aside.name}, and can be deleted.")
    return None


def was_being_saved(folder: Path) -> bool:
    """Whether a folder is a Trainer's checkpoint, or what is left of one that was being written or deleted."""
    names = [path.name for path in folder.glob("*") if path.name not in (STAGING, LOCK)]
    return folder.is_dir() and ("config.json" in names or all(map(_PART.fullmatch, names)))


def missing_file(checkpoint: Path, args: Any) -> str | None:
    """The name of a file that resuming needs, and that is not there or not whole."""
    names = [STATE_NAME]
    if not (args.fsdp or args.deepspeed or any(checkpoint.glob("*_fsdp*"))):  # these have files of their own
        weights = [path.name for path in checkpoint.glob("*.safetensors")]
        has_model = any(name.startswith("model") for name in weights)
        names += ["config.json", "optimizer.pt", "scheduler.pt", *(() if has_model else ["model.safetensors"])]
        names += [name for name in weights if name.startswith(("model", "lora"))]
    names += [path.name for path in checkpoint.glob("rng_state*.pth")]
    return next((name for name in names if not is_whole(checkpoint / name)), None)


def is_whole(path: Path) -> bool:
    if path.suffix in (".pt", ".pth"):
        return zipfile.is_zipfile(path)  # a zip file's index is written last
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt"):  # it checks the length against the header
                return True
        return isinstance(json.loads(path.read_bytes()), dict)
    except (OSError, ValueError, SafetensorError):
        return False


def find_checkpoints(folder: Path) -> list[Path]:
    """The Trainer's checkpoints. Any other folder named like one is refused, since the Trainer might delete it."""
    found = sorted(path for path in folder.glob("checkpoint-*") if path.is_dir() and any(path.iterdir()))
    for path in found:
        if not _is_checkpoint(path):
            raise ValueError(f"{path} is not from a training run, and could be deleted as an old checkpoint. Move it.")
    return found


def checkpoints_to_replace(folder: Path, resumed: Any, model: Any, overwrite: bool, resume: bool) -> list[Path]:
    """Those that a run in `folder` replaces, if it starts from the checkpoint `resumed` or from `model`."""
    if resumed and not Path(str(resumed), STATE_NAME).is_file():
        raise ValueError(f"{resumed} is not a checkpoint. Pass a checkpoint-N folder of the run to resume.")
    check_folder(folder, VAE)
    checkpoints = find_checkpoints(folder)
    if resumed and Path(resumed).resolve().parent == folder.resolve():
        return []
    check_model_folder(folder, overwrite, ", continue with --resume" if checkpoints and not resume else "")
    if model and Path(model).resolve() in map(Path.resolve, checkpoints):
        raise ValueError(f"--overwrite would delete {model}, which this run starts from. Choose another folder.")
    return checkpoints


def overwriting(folder: Path, source: str | Path) -> Overwrite | None:
    """What goes with the model in `folder` when one read from `source` replaces it: never the source's run."""
    source = Path(source).resolve()
    if source == folder.resolve():
        return None
    checkpoints = list(filter(_is_checkpoint, folder.glob("checkpoint-*")))
    return Overwrite([] if any(source.is_relative_to(path.resolve()) for path in checkpoints) else checkpoints)


def _is_checkpoint(path: Path) -> bool:
    return bool(re.fullmatch(r"checkpoint-\d+", path.name)) and was_being_saved(path)


class ReplaceCheckpoints(TrainerCallback):
    """Removes an earlier run's checkpoints, but only once this run has one of its own."""

    def __init__(self, stale: list[Path]) -> None:
        self.stale = stale

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for path in self.stale:
            if args.should_save and path.exists() and path.name != f"checkpoint-{state.global_step}":
                shutil.rmtree(path)
        self.stale = []
