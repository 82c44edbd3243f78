"""Time `optimus-hf train` with its defaults, then measure the model's reconstructions and interpolations.

    python benchmarks/main_job.py snli/train.txt snli/valid.txt --output-dir runs/snli

Run it on an idle machine. It prints JSON. Other flags are passed on to `optimus-hf train`.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import sacrebleu
import torch
import transformers

from optimus_hf import LatentSpace

SENTENCES = 500
PAIRS = 100


def train(file: str, folder: str, flags: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-m", "optimus_hf", "train", file, "--output-dir", folder, "--json", *flags]
    start = time.perf_counter()
    metrics = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    minutes = (time.perf_counter() - start) / 60
    return {"minutes": minutes, **{name: metrics[name] for name in ("steps", "nll", "kl", "beta")}}


def measure(space: LatentSpace, sentences: list[str]) -> dict[str, Any]:
    reconstructions = space.reconstruct(sentences)
    bleu = sacrebleu.BLEU()
    score = bleu.corpus_score(reconstructions, [sentences]).score

    generator = random.Random(0)
    pairs = [generator.sample(range(len(sentences)), 2) for _ in range(PAIRS)]
    midpoints = space.decode(space.encode(sentences)[torch.tensor(pairs)].mean(1))
    new = [
        midpoint not in {text for row in pair for text in (sentences[row], reconstructions[row])}
        for midpoint, pair in zip(midpoints, pairs, strict=True)
    ]
    return {
        "bleu": score,
        "bleu_signature": str(bleu.get_signature()),
        "exact_match": sum(map(str.__eq__, reconstructions, sentences)) / len(sentences),
        "midpoints_unlike_both_ends": sum(new) / PAIRS,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train_file")
    parser.add_argument("held_out_file", help=f"one sentence a line; the first {SENTENCES} are used")
    parser.add_argument("--output-dir", required=True)
    args, flags = parser.parse_known_args()
    sentences = Path(args.held_out_file).read_text(encoding="utf-8").splitlines()[:SENTENCES]
    result = train(args.train_file, args.output_dir, flags)
    result |= measure(LatentSpace.from_pretrained(args.output_dir), sentences)
    result |= {"threads": torch.get_num_threads(), "torch": torch.__version__, "transformers": transformers.__version__}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
