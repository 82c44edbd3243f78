"""Saving in a model's folder. Every save goes through `saving_in`, and replaces only its own parts."""

import json
import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from transformers.utils import CONFIG_NAME, PROCESSOR_NAME

from .atomic import STAGING, changing, file_names, finish_save, total_bytes
from .parts import (
    ADAPTER_CONFIG_NAME,
    CARD_NAME,
    LABEL_FILES,
    PLACES,
    RESULT_FILES,
    RUN_FILES,
    STATE_NAME,
    VAE,
    check_replaceable,
    kind_of,
    part_of,
    superseded,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overwrite:
    """A command's new model takes the old one's place, so its labels, its run's files and its licence go too.

    Args:
        checkpoints: folders to delete with them.
        same_model: whether the model was first saved by this same run, so that what was added to its card still holds.
    """

    checkpoints: Collection[Path] = ()
    same_model: bool = False


def save_model(
    folder: str | os.PathLike[str],
    model: Any,
    processor: Any,
    *,
    card: bool = True,
    add: Callable[[Path], None] | None = None,
    overwrite: Overwrite | None = None,
    **storage: bool,
) -> int:
    """Save a model, its processor or tokenizer, and its card, as one. Returns the bytes of all but the card.

    `add` writes a task's files beside them, and `storage` is `delta` and `quantize`.
    """
    path = Path(folder).expanduser()
    if not model.should_save_on_this_rank(True):
        model.save_pretrained(path, is_main_process=False, **storage)  # it may hold a share of the weights
        return 0
    with saving_in(path, model.config, os.fspath(folder) if card else None, overwrite) as staging:
        model.save_pretrained(staging, **storage)
        processor.save_pretrained(staging)
        if add is not None:
            add(staging)
        return total_bytes(staging)


@contextmanager
def saving_in(folder: Path, config: Any, card: str | None = None, overwrite: Overwrite | None = None) -> Iterator[Path]:
    """An empty folder to write parts in. When the block ends, they replace those parts of `folder`, all at once.

    Args:
        config: the configuration of the model that is saved, or `None` for a processor alone.
        card: the path or Hub id that a card is to name. Without it, no card is written.
    """
    if STAGING in folder.parts:  # one step of a larger save, which does the rest
        yield folder
        return
    kind = None if config is None else kind_of(config.to_dict())
    _check_is_no_file(folder)
    with changing(folder) as change:
        check_folder(folder, kind)
        yield change.staging
        check_finite(change.staging)
        written, had_model = file_names(change.staging), (folder / CONFIG_NAME).is_file()
        present = {path.relative_to(folder).as_posix() for place in PLACES for path in _files(folder, place)}
        change.stale |= superseded(present, written)
        if overwrite and CONFIG_NAME in written:
            change.stale |= {checkpoint.name for checkpoint in overwrite.checkpoints}
            change.stale |= present.intersection([*RUN_FILES, *LABEL_FILES, STATE_NAME, *RESULT_FILES * had_model])
        if card is not None:
            is_another = had_model and overwrite is not None and not overwrite.same_model
            config._write_card(change.staging, card, earlier=folder / CARD_NAME, is_another_model=is_another)
    if change.stale.difference(written).intersection(LABEL_FILES):
        logger.warning(f"The labels in {folder} went with the replaced model. `condition` learns them again.")


def check_folder(folder: Path, kind: str | None) -> None:
    """Refuse a place where saving a thing of this kind would destroy one of another."""
    _check_is_no_file(folder)
    finish_save(folder)
    if kind and (folder / ADAPTER_CONFIG_NAME).is_file():  # which would be added to the new model when that loads
        check_replaceable(folder, "a peft adapter", kind)
    try:
        found = kind_of({**json.loads((folder / CONFIG_NAME).read_bytes())})
    except (FileNotFoundError, ValueError, TypeError):
        if not any(path.name == CONFIG_NAME or part_of(path.name) == "weights" for path in _files(folder, "*")):
            return
        # Saving again repairs a VAE, which has a processor to be known by.
        if kind in (VAE, None) and (folder / PROCESSOR_NAME).is_file():
            return
        found = "an unknown model or a damaged one"
    check_replaceable(folder, found, kind)


def check_finite(folder: Path) -> None:
    """Read back what was written, which covers weights that were gathered, merged or quantised on the way."""
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            broken = next((name for name in file.offset_keys() if not _is_finite(file.get_tensor(name))), None)
        if broken is not None:
            raise ValueError(
                f"The weight {broken} holds NaN or infinity, so nothing was saved. Go back to an earlier checkpoint, "
                "or train again with a lower learning rate."
            )


def _is_finite(tensor: Any) -> bool:
    if not tensor.is_floating_point():
        return True
    return bool((tensor.float() if tensor.itemsize == 1 else tensor).isfinite().all())  # float8 has no isfinite


def _files(folder: Path, pattern: str) -> list[Path]:
    """Not those behind a linked subfolder, which may be another model's."""
    found = [path for path in folder.glob(pattern) if path.is_file()]
    return [path for path in found if path.parent.resolve().is_relative_to(folder.resolve())]


def _check_is_no_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():  # transformers would only log this, and save nothing
        raise ValueError(f"{folder} is a file. Pass a folder to save the model in.")
