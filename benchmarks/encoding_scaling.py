"""Time and peak memory of `optimus-hf encode` on a file of N sentences and on one ten times as long.

    python benchmarks/encoding_scaling.py snli/train.txt --model runs/snli

Run it on an idle Linux machine. It prints JSON. Other flags are passed on to `optimus-hf encode`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(sentences: list[str], flags: list[str]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        source, result = Path(folder, "sentences.txt"), Path(folder, "latents.npy")
        source.write_text("\n".join(sentences), encoding="utf-8")
        command = [sys.executable, "-m", "optimus_hf", "encode", "--file", source, "--output", result, *flags]
        start = time.perf_counter()
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("optimus-hf encode failed.")
        return {
            "sentences": len(sentences),
            "seconds": time.perf_counter() - start,
            "peak_megabytes": usage.ru_maxrss * 1024 / 1e6,
            "result_megabytes": result.stat().st_size / 1e6,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("file", help="one sentence a line; they are drawn with replacement")
    parser.add_argument("--sentences", type=int, default=10_000, help="the smaller size")
    args, flags = parser.parse_known_args()
    lines = Path(args.file).read_text(encoding="utf-8").splitlines()
    sentences = random.Random(0).choices(lines, k=10 * args.sentences)
    start_up, small, large = (measure(sentences[:count], flags) for count in (1, args.sentences, len(sentences)))
    ratio = (large["seconds"] - start_up["seconds"]) / (small["seconds"] - start_up["seconds"])
    print(json.dumps({"start_up": start_up, "small": small, "large": large, "ratio_after_start_up": ratio}, indent=2))


if __name__ == "__main__":
    main()
