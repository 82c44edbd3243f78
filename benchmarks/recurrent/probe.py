"""How well a linear probe on three models' codes classifies from few labels. The models never see a label.

    python -m benchmarks.recurrent.probe yelp/train.tsv yelp/test.tsv --output-dir runs/probe

They are rows of the collapse table, trained on this file. Other flags are passed on to `optimus-hf train`.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optimus_hf import LatentSpace
from optimus_hf.data.loading import Row, read_rows

from .collapse import flags_of
from .runs import save, trained

MODELS = ("plain VAE", "BN-VAE", "CEAE")
TRIALS = 10


def accuracy(space: LatentSpace, pool: list[Row], held_out: list[Row], labels: int) -> list[float]:
    """The mean and its standard error, in percent. Each trial draws as many sentences of one label as of another."""
    groups = [[row for row in pool if row.label == label] for label in sorted({str(row.label) for row in pool})]
    codes, scores = space.encode([row.text for row in held_out]), []
    for trial in range(TRIALS):
        draws = (train_test_split(rows, train_size=labels // len(groups), random_state=trial)[0] for rows in groups)
        chosen = [row for draw in draws for row in draw]
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        probe.fit(space.encode([row.text for row in chosen]), [row.label for row in chosen])
        scores.append(100 * probe.score(codes, [row.label for row in held_out]))
    return [float(np.mean(scores)), float(np.std(scores, ddof=1) / TRIALS**0.5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train_file", type=Path)
    parser.add_argument("held_out_file")
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--labels", nargs="+", type=int, default=[100, 500, 2000], help="labelled sentences in all")
    args, extra = parser.parse_known_args()
    pool, held_out, rows = read_rows(str(args.train_file)), read_rows(args.held_out_file), {}
    if any(row.label is None for row in pool + held_out):
        parser.error("Every row of both files needs a label.")
    for name in MODELS:
        space, _ = trained(args.output_dir, args.train_file, flags_of(name, extra))
        space.quiet = True
        rows[name] = {str(labels): accuracy(space, pool, held_out, labels) for labels in args.labels}
    save(args, extra, "probe", rows)


if __name__ == "__main__":
    main()
