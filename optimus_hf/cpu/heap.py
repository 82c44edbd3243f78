"""Keeping freed memory for the next training step.

glibc hands large blocks back to the kernel when they are freed, so each step on a CPU would fault in its gradients and
activations anew, a page at a time.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .switch import is_tuned

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# The settings cannot be read back. These are the ones glibc arrives at by itself once a process frees large blocks.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}
_SMALL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16", "LRU_CACHE_CAPACITY": "16"}
_STATISTICS = Path("/proc/self/statm")
_SLACK = 1.1


@contextmanager
def small_kernel_caches() -> Iterator[None]:
    """A context that must hold the process's first forward pass to have an effect, which then lasts.

    oneDNN caches a kernel for each shape of batch. Those land in the gaps of the heap and split them, so that with the
    usual 1,024 entries a kept heap doubles within a hundred steps. It reads the sizes once, on first use.
    """
    added = {name: value for name, value in _SMALL_CACHES.items() if is_tuned() and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


class KeptHeap:
    """A context in which the process reuses what it frees. An allocator that the user has tuned is left alone."""

    _libc: Any = None

    def __enter__(self) -> None:
        tuned = any(name.startswith("MALLOC_") and name.endswith("_") for name in os.environ)
        tuned = tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
        if not tuned and platform.libc_ver()[0] == "glibc" and _STATISTICS.exists():
            self._libc, self._one_step, self._trimmed = ctypes.CDLL(None), 0, False
            for setting in _KEEPING.items():
                self._libc.mallopt(*setting)

    def between_steps(self) -> None:
        """Hand the free memory back if the process has grown past what one step needs, as it will with large caches."""
        if self._libc is None:
            return
        resident = _resident_pages()
        if self._trimmed:
            self._one_step = max(self._one_step, resident)
        self._trimmed = resident > _SLACK * self._one_step
        if self._trimmed:
            self._libc.malloc_trim(0)

    def within_step(self) -> None:
        """Hold an unusually large step to the size of the others: its blocks do not fit the gaps that theirs left."""
        if self._libc is not None and _resident_pages() > self._one_step:
            self._libc.malloc_trim(0)

    def __exit__(self, *_: Any) -> None:
        if self._libc is not None:
            for setting in _USUAL.items():
                self._libc.mallopt(*setting)
            self._libc.malloc_trim(0)
            self._libc = None


def _resident_pages() -> int:
    return int(_STATISTICS.read_text().split()[1])
