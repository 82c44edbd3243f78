"""What importing the package does differently when the process is the `optimus-hf` command.

Python runs the package's `__init__` before any of the command's own code, so only the command line can tell. A launcher
that is not recognised here gets the ordinary import, which is only slower.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def is_the_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # until Python has found the module, whose name is then only in the original arguments
        return sys.orig_argv[-len(sys.argv) :][:1] == ["optimus_hf"]
    return bool(sys.argv) and os.path.basename(sys.argv[0]) in ("optimus-hf", "optimus-hf.exe")


def only_prints_usage() -> bool:
    """With no subcommand first, the command prints its help, its version or an error, and exits."""
    return is_the_command() and (len(sys.argv) == 1 or sys.argv[1].startswith("-"))


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the command's garbage collector from walking torch's and transformers' modules again and again."""
    if not is_the_command() or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
