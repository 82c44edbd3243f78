"""Training runs that a benchmark can stop and pick up again, and the tables it prints."""

import hashlib
import json
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from optimus_hf import LatentSpace
from optimus_hf.cli import main as optimus_hf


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


def markdown(heading: str, rows: Mapping[str, Mapping[str, Any]], columns: Sequence[tuple[str, str, str]]) -> str:
    """Each column is a title, a key of the rows and a format. A figure that a model lacks is a dash."""
    lines = [[heading, *(title for title, _, _ in columns)], ["---"] * (1 + len(columns))]
    for name, row in rows.items():
        lines.append([name, *("–" if row[key] is None else format(row[key], form) for _, key, form in columns)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
