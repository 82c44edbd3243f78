"""Time and peak memory of `optimus-hf encode`, `embed` or `vary` on a file of N sentences and on one ten times as long.

    python benchmarks/encoding_scaling.py snli/train.txt --model runs/snli
    python benchmarks/encoding_scaling.py snli/train.txt --command vary --sentences 400 -n 3

Run it on an idle Linux machine. It prints JSON. Other flags are passed on to the command.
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

OUTPUTS = {"encode": "latents.npy", "embed": "embeddings.npy", "vary": "varied.jsonl"}


def measure(name: str, sentences: list[str], flags: list[str]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        source, result = Path(folder, "sentences.txt"), Path(folder, OUTPUTS[name])
        source.write_text("\n".join(sentences), encoding="utf-8")
        command = [sys.executable, "-m", "optimus_hf", name, "--file", source, "--output", result, *flags]
        start = time.perf_counter()
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"optimus-hf {name} failed.")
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
    parser.add_argument("--command", choices=OUTPUTS, default="encode")
    args, flags = parser.parse_known_args()
    lines = Path(args.file).read_text(encoding="utf-8").splitlines()
    sentences = random.Random(0).choices(lines, k=10 * args.sentences)
    counts = 1, args.sentences, len(sentences)
    start_up, small, large = (measure(args.command, sentences[:count], flags) for count in counts)
    ratio = (large["seconds"] - start_up["seconds"]) / (small["seconds"] - start_up["seconds"])
    ratios = {"ratio_after_start_up": ratio, "memory_ratio": large["peak_megabytes"] / small["peak_megabytes"]}
    runs = {"start_up": start_up, "small": small, "large": large}
    print(json.dumps({"command": args.command, **runs, **ratios}, indent=2))


if __name__ == "__main__":
    main()
