"""Replacing a file, or some of a folder's files, all at once.

A folder cannot be swapped for another: it may hold the user's files, or be the working directory or a mount point. So
the new files are written inside it, under `STAGING`:

    files/      what is to move into the folder
    first       the one file that moves before the others
    plan.json   what is to be deleted

The save takes effect when `first` moves, which is one rename. Until then the folder's own files are untouched. From
then on the rest is renaming and deleting, and whoever next opens the folder or saves in it can finish it. `first` is
the file that the Auto classes read before any code of this package runs, so they never pair it with the old files.
"""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError
from transformers.utils import CONFIG_NAME, PROCESSOR_NAME

STAGING, LOCK = ".optimus-saving", ".optimus-saving.lock"

_FILES, _FIRST, _PLAN = "files", "first", "plan.json"
# tokenizers reports a failed write as a bare Exception, and torch as a RuntimeError.
_FAILED_WRITE = ("(os error ", "file write failed", "unexpected pos")


@dataclass
class Change:
    """Write the new files in `staging`, and add to `stale` the files and folders that go, by their relative names."""

    staging: Path
    stale: set[str] = field(default_factory=set)


@contextmanager
def changing(folder: Path) -> Iterator[Change]:
    """Make a change to `folder` when the block ends, and none if it raises. Saves in one folder take turns."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(folder):
            _settle(folder)
            try:
                with _write_errors(folder):
                    change = Change(folder / STAGING / _FILES)
                    change.staging.mkdir(parents=True)
                    yield change
                    _commit(folder, change)
            finally:
                _settle(folder)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


def finish_save(source: str | os.PathLike[str] | None, subfolder: str | None = None) -> bool:
    """Finish a save that was stopped after it took effect, and say whether there was one. Call it before reading."""
    if not source or not _took_effect(folder := Path(source, subfolder or "")):
        return False
    with _unfinished(folder):
        if not os.access(folder, os.W_OK):
            raise PermissionError("The folder is read-only")
    with _locked(folder):
        _settle(folder)
    return True


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """A path with the same suffix to write to, which takes the place of `path` when the block ends."""
    if path.exists() and not path.is_file():  # a pipe or a device has no content to lose
        yield path
        return
    target = path.resolve()  # a link stays a link
    if target.exists() and not os.access(target, os.W_OK):  # renaming over it would succeed
        raise PermissionError(f"{path} is read-only. Choose another name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{STAGING}-{secrets.token_hex(4)}{path.suffix}")
    try:
        with _write_errors(path):
            yield draft
            _prepare(draft, target)
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def file_names(folder: Path) -> list[str]:
    """Every file under `folder`, by its relative name with forward slashes."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def total_bytes(folder: Path) -> int:
    return sum((folder / name).stat().st_size for name in file_names(folder))


def _commit(folder: Path, change: Change) -> None:
    if not (names := file_names(change.staging)):
        return
    for name in names:  # whatever would stop a move must be found now
        target = folder / name
        parents = [folder / parent for parent in Path(name).parents[:-1]]
        blocked = [parent for parent in parents if parent.is_symlink() or parent.is_file()] + [target] * target.is_dir()
        if blocked:
            raise ValueError(f"{blocked[0]} is in the way of {name}, so nothing was saved. Move it.")
        _prepare(change.staging / name, target)
    first, work = next((name for name in (CONFIG_NAME, PROCESSOR_NAME) if name in names), names[0]), folder / STAGING
    (change.staging / first).replace(work / _FIRST)
    (work / _PLAN).write_text(json.dumps(sorted(change.stale.difference(names))), encoding="utf-8")
    for path in (work / _PLAN, *filter(Path.is_dir, work.rglob("*")), work):
        _flush(path)
    _move(work / _FIRST, folder / first)


def _took_effect(folder: Path) -> bool:
    return os.path.isfile(folder / STAGING / _PLAN) and not os.path.exists(folder / STAGING / _FIRST)


def _settle(folder: Path) -> None:
    """Finish the folder's last save if it took effect, and otherwise discard it."""
    work = folder / STAGING
    if not os.path.lexists(work):
        return
    _check_inside(folder, work / _PLAN)
    if _took_effect(folder):
        with _unfinished(folder):
            _apply(folder)
    (work / _PLAN).unlink(missing_ok=True)  # before `first`, or a discarded save would seem to have taken effect
    shutil.rmtree(work)


def _apply(folder: Path) -> None:
    """Every step can be repeated, since this may be stopped too."""
    staging = folder / STAGING / _FILES
    stale = [folder / name for name in json.loads((folder / STAGING / _PLAN).read_bytes())]
    names = sorted(file_names(staging), key=lambda name: "/" in name)  # old files make room for new subfolders
    moves = {staging / name: folder / name for name in names}
    _check_inside(folder, *stale, *moves, *moves.values())
    _flush(folder)
    for path in stale:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        if path.parent != folder:
            with suppress(OSError):  # it stays if the user has files in it
                path.parent.rmdir()
    for source, target in moves.items():
        _move(source, target)
    for parent in {folder, *(target.parent for target in moves.values())}:
        _flush(parent)


def _check_inside(folder: Path, *paths: Path) -> None:
    """A folder may come from anyone, and opening it must change nothing outside it."""
    for path in paths:
        if path.name == ".." or not path.parent.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{folder / STAGING} names {path}, which is outside the folder. Delete {STAGING}.")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _prepare(new: Path, old: Path) -> None:
    _flush(new)
    with suppress(OSError):  # there may be no old file, and not every file system has permissions
        shutil.copymode(old, new)


def _flush(path: Path) -> None:
    """Wait for the disk. A network drive may report only now that it is full."""
    if not path.is_dir():
        with path.open("r+b") as file:  # Windows flushes only what is open for writing
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some mounts cannot flush a folder
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock of a process that is killed."""
    with FileLock(folder / LOCK):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file, and there filelock does it on release
                (folder / LOCK).unlink()


@contextmanager
def _write_errors(place: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError | SafetensorError) and not any(sign in str(error) for sign in _FAILED_WRITE):
            raise
        raise OSError(f"{place} could not be saved, and is as it was: {error}. Check the free space.") from error


@contextmanager
def _unfinished(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"The last save in {folder} is whole, but its files could not all be moved into place: {error}. Close "
            "the programs that use the folder and open it again, or open a copy that you can write to."
        ) from error
