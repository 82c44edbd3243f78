"""Peak memory and time to the first step of `optimus-hf train --streaming`, on a short stream and a long one.

    python benchmarks/streaming.py wikipedia/train.txt

Each stream is one file, made by numbering the given sentences. After the first step, the run is resumed near the
stream's end, so that its peak covers reading every row. A small LSTM trains, lest a large model hide the reader's
memory. It needs Linux, and prints JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

BATCH, STEPS = 16, 20
FLAGS = (
    "--streaming --resume --architecture lstm --embedding-size 32 --hidden-size 32 --tokenizer distilbert/distilgpt2 "
    f"--per-device-train-batch-size {BATCH} --logging-steps 1 --prior-components 0 --disable-tqdm true"
)


def train(file: Path, folder: Path, steps: int) -> tuple[float, float]:
    """Seconds to the first step, and peak gigabytes."""
    command = [sys.executable, "-u", "-m", "optimus_hf", "train", file, "--output-dir", folder, *FLAGS.split()]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--max-steps", str(steps)], stderr=subprocess.STDOUT, stdout=subprocess.PIPE)
    lines = [(time.perf_counter() - start, line.decode()) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("".join(line for _, line in lines))
    return next(seconds for seconds, line in lines if "'loss'" in line), usage.ru_maxrss * 1024 / 1e9


def measure(sentences: list[str], size: int, scratch: Path) -> dict[str, float]:
    file, folder = scratch / "stream.txt", scratch / "model"
    with file.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{number} {text}\n" for number, text in enumerate(islice(cycle(sentences), size)))
    first_step, first_peak = train(file, folder, STEPS)
    state_file = folder / f"checkpoint-{STEPS}/trainer_state.json"
    state_file.write_text(json.dumps(json.loads(state_file.read_text()) | {"global_step": size // BATCH - STEPS}))
    resumed_step, whole_peak = train(file, folder, size // BATCH)
    return {
        "sentences": size,
        "seconds_to_first_step": first_step,
        "seconds_to_resume_at_the_end": resumed_step,
        "peak_gigabytes": max(first_peak, whole_peak),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="one sentence a line")
    parser.add_argument("--sizes", type=int, nargs="+", default=[200_000, 2_000_000])
    args = parser.parse_args()
    sentences = Path(args.file).read_text(encoding="utf-8").splitlines()
    results = []
    for size in args.sizes:
        with TemporaryDirectory() as scratch:
            results.append(measure(sentences, size, Path(scratch)))
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
