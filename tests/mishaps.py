"""What can happen to a save: a kill at any moment, or a full disk."""

import os
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

_EVENTS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.truncate"}
_watchers = []


def contents(folder):
    """relative name -> bytes, or None for a folder"""
    paths = sorted(Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): None if path.is_dir() else path.read_bytes() for path in paths}


def restore(state, folder):
    folder.mkdir()
    for name, content in state.items():
        if content is None:
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(content)
    return folder


@cache
def _listen():
    def hook(event, args):
        if _watchers and event in _EVENTS:
            watcher = _watchers.pop()  # so that it does not hear itself
            try:
                watcher(event, args)
            finally:
                _watchers.append(watcher)

    sys.addaudithook(hook)  # it cannot be removed


@contextmanager
def kills(folder):
    """Collects what a kill would leave in `folder` at each file operation: what is on disk then, with no clean-up."""
    states = []

    def watch(event, args):
        if event == "open" and not (isinstance(args[0], str | Path) and args[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        found = [contents(folder)]
        if event == "open" and args[2] & os.O_TRUNC and (path := Path(args[0]).absolute()).is_relative_to(folder):
            found.append({**found[0], path.relative_to(folder).as_posix(): b""})  # opened, and not yet written
        states.extend(state for state in found if state not in states)

    _listen()
    _watchers.append(watch)
    try:
        yield states
    finally:
        _watchers.clear()


@contextmanager
def full_disk(size):
    """The system fails every write, by any library, that takes a file beyond `size` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
