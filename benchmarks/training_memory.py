"""Peak memory of `optimus-hf train` with the `paper` recipe at batch 32, on a sample that has the longest sentence.

    python benchmarks/training_memory.py snli/train.txt

It needs Linux, and prints JSON. Other flags are passed on to `optimus-hf train`.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("file", help="one sentence a line")
    parser.add_argument("--steps", type=int, default=100, help="the default fills one bucket of the length sampler")
    args, flags = parser.parse_known_args()
    *others, longest = sorted(Path(args.file).read_text(encoding="utf-8").splitlines(), key=len)
    sentences = [longest, *random.Random(0).sample(others, args.steps * BATCH - 1)]
    with TemporaryDirectory() as folder:
        source = Path(folder, "sentences.txt")
        source.write_text("\n".join(sentences), encoding="utf-8")
        settings = "--recipe", "paper", "--per-device-train-batch-size", str(BATCH), "--output-dir", f"{folder}/model"
        subprocess.run([sys.executable, "-m", "optimus_hf", "train", source, *settings, *flags], check=True, stdout=2)
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(json.dumps({"steps": args.steps, "longest_words": len(longest.split()), "peak_gigabytes": gigabytes}))


if __name__ == "__main__":
    main()
