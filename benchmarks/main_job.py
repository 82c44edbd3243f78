"""Time `optimus-hf train` with no wording, then measure the model's reconstructions, samples and probes.

    python benchmarks/main_job.py snli/train.txt snli/valid.txt --output-dir runs/snli

Run it on an idle machine. It prints JSON. Other flags are passed on to `optimus-hf train`.
"""

import argparse
import json
import subprocess
import sys
import time
from typing import Any

import sacrebleu
import torch
import transformers

from optimus_hf import LatentSpace, evaluate_latent_space, evaluate_samples
from optimus_hf.data.loading import read_rows
from optimus_hf.data.rows import ReadOptions
from optimus_hf.evaluation.fluency import DEFAULT_CRITIC

SENTENCES, PROBED_SENTENCES, SAMPLES = 500, 1000, 2000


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
    return {
        "sentences": len(sentences),
        "bleu": score,
        "bleu_signature": str(bleu.get_signature()),
        "exact_match": sum(map(str.__eq__, reconstructions, sentences)) / len(sentences),
    }


def probe(space: LatentSpace, held_out: list[str], training: list[str], critic: str) -> dict[str, Any]:
    given = space.model, space.processor, held_out
    priors = ["standard"] if space.model.prior is None else ["fitted", "standard"]
    samples = [evaluate_samples(*given, training, n=SAMPLES, prior=prior, critic=critic) for prior in priors]
    return {"samples": samples, "probes": evaluate_latent_space(*given, critic=critic)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train_file")
    parser.add_argument("held_out_file", help=f"the first {PROBED_SENTENCES} sentences are used")
    parser.add_argument("--output-dir", required=True)
    parser.add_argument("--text-column")
    parser.add_argument("--critic", default=DEFAULT_CRITIC)
    args, flags = parser.parse_known_args()
    options = ReadOptions(text_column=args.text_column)
    flags += [] if any(flag.split("=")[0] == "--model" for flag in flags) else ["--wording-tokens", "0"]
    flags += ["--text-column", args.text_column] if args.text_column else []
    training, held_out = (
        [row.text for row in read_rows(path, options)] for path in (args.train_file, args.held_out_file)
    )
    result = {"settings": vars(args) | {"flags": flags}} | train(args.train_file, args.output_dir, flags)
    space = LatentSpace.from_pretrained(args.output_dir)
    result |= measure(space, held_out[:SENTENCES]) | probe(space, held_out[:PROBED_SENTENCES], training, args.critic)
    result |= {"threads": torch.get_num_threads(), "torch": torch.__version__, "transformers": transformers.__version__}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
