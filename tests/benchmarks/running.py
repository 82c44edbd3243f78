"""Running a script in this process, and drawing what it wrote."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.redraw.__main__ import draw
from optimus_hf.cli import main


def run(module, *argv, **constants):
    """What the script prints, with other values for some of its constants."""
    with (
        patch.multiple(module, main=module.main, **constants),
        patch.object(sys, "argv", ["script", *map(str, argv)]),
        redirect_stdout(StringIO()) as printed,
    ):
        module.main()
    return printed.getvalue()


def report_of(module, *argv, **constants):
    return json.loads(run(module, *argv, **constants))


def drawn(name, report):
    """The tables that `benchmarks.redraw` makes of NAME.json, each as the cells of its rows, and the plots."""
    with TemporaryDirectory() as folder:
        Path(folder, f"{name}.json").write_text(json.dumps(report))
        tables, plots = draw([Path(folder)])
    cells = {
        title: [line[2:-2].replace("\\", "").split(" | ") for line in table.splitlines()[2:]]
        for title, table in tables.items()
    }
    return cells | plots


def command(*argv):
    """What `optimus-hf` prints."""
    with redirect_stdout(StringIO()) as printed:
        assert main(list(map(str, argv))) == 0
    return printed.getvalue()


def commands_in_process(each=command):
    """A context in which `python -m optimus_hf` starts no process, since its imports would take most of the time."""
    start = subprocess.run

    def instead(argv, *args, **options):
        if list(argv[:3]) != [sys.executable, "-m", "optimus_hf"]:
            return start(argv, *args, **options)
        return subprocess.CompletedProcess(argv, 0, each(*argv[3:]))

    return patch.object(subprocess, "run", instead)


def thread_pool(max_workers, mp_context):
    """In the place of Python 3.10's `ProcessPoolExecutor`."""
    return ThreadPoolExecutor(max_workers)


def write(path, lines):
    """A row that is no string becomes cells with tabs between them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((row if isinstance(row, str) else "\t".join(map(str, row))) + "\n" for row in lines))
    return path
