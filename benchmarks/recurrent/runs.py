"""Training runs that a benchmark can stop and pick up again, and the results it saves."""

import argparse
import hashlib
import json
import shlex
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from optimus_hf import LatentSpace
from optimus_hf.cli import main as optimus_hf

from ..redraw.recurrent import DRAWINGS


def trained(folder: Path, file: Path, flags: str) -> tuple[LatentSpace, float]:
    """The model of `optimus-hf train FILE FLAGS`, and the minutes it took. The same run is never made twice."""
    name = hashlib.sha256(file.read_bytes() + flags.encode()).hexdigest()[:12]
    model, record = folder / name, folder / f"{name}.json"
    if not record.is_file():
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            status = optimus_hf(["train", str(file), "--output-dir", str(model), "--overwrite", *shlex.split(flags)])
        if status:
            raise SystemExit(status)
        record.write_text(json.dumps({"flags": flags, "minutes": (time.perf_counter() - start) / 60}))
    return LatentSpace.from_pretrained(model), json.loads(record.read_text())["minutes"]


def save(args: argparse.Namespace, flags: list[str], name: str, rows: dict[str, Any]) -> None:
    """Write the figures and settings to the output folder, and print their table."""
    settings = {key: value for key, value in vars(args).items() if key != "output_dir"} | {"flags": flags}
    results = {"settings": settings, "rows": rows}
    (args.output_dir / f"{name}.json").write_text(json.dumps(results, indent=1, default=str) + "\n")
    print(*DRAWINGS[name](results).values())
