"""Keeping freed memory for the next training step.

glibc hands large blocks back to the kernel when they are freed, so each step on a CPU would fault in its gradients and
activations anew, a page at a time.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# The settings cannot be read back. These are the ones glibc arrives at by itself once a process frees large blocks.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """The process reuses what it frees, and hands it back at the end. An allocator the user has tuned is left alone."""
    tuned = any(name.startswith("MALLOC_") and name.endswith("_") for name in os.environ)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
