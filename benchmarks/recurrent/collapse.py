"""Every cure for collapse on one small LSTM, with the same budget for each.

    python -m benchmarks.recurrent.collapse ptb/train.txt ptb/test.txt --output-dir runs/collapse

Other flags are passed on to `optimus-hf train`.
"""

import argparse
import shlex
from pathlib import Path

from optimus_hf import evaluate_vae
from optimus_hf.data.loading import read_rows

from .runs import save, trained

SHARED = (
    "--architecture lstm --embedding-size 128 --hidden-size 128 --latent-size 32 --dropout 0.1 "
    "--max-steps 1500 --learning-rate 8e-3 --prior-components 0 --logging-steps 100"
)
ANNEALED = "--beta-max 1 --beta-schedule linear"
ROWS = {
    "language model": "--no-use-latent",
    "plain VAE": "--beta-max 1 --beta-schedule constant",
    "annealed": ANNEALED,
    "cyclical": "--beta-max 1 --beta-schedule cyclical --beta-cycles 4",
    "free bits": f"{ANNEALED} --kl-threshold 0.15",
    "learned β": "--beta-schedule learned --target-kl 6",
    "inputless": f"{ANNEALED} --word-dropout 1",
    "BN-VAE": f"{ANNEALED} --bn-gamma 0.6",
    "CEAE": "--contrastive ceae",
    "two samples": f"{ANNEALED} --contrastive samples",
}


def flags_of(row: str, extra: list[str]) -> str:
    return f"{SHARED} {ROWS[row]} {shlex.join(extra)}".strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train_file", type=Path)
    parser.add_argument("held_out_file")
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--samples", type=int, default=10, help="importance samples for the NLL (default: 10)")
    args, extra = parser.parse_known_args()
    sentences, rows = [row.text for row in read_rows(args.held_out_file)], {}
    for name in args.rows:
        space, _ = trained(args.output_dir, args.train_file, flags_of(name, extra))
        report = evaluate_vae(space.model, space.processor, sentences, samples=args.samples)
        rows[name] = report | {"collapsed": report["collapsed"] if space.model.config.use_latent else None}
    save(args, extra, "collapse", rows)


if __name__ == "__main__":
    main()
