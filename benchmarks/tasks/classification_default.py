"""The default classifier beside what one would use without it: sentence-transformers and scikit-learn.

python benchmarks/tasks/classification_default.py yelp/train.tsv yelp/test.tsv > default_classifier.json

Every row has the same draws of labelled sentences.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from optimus_hf import load_sentences
from optimus_hf.tasks import SentenceClassifier, few_label_curve
from optimus_hf.tasks.few_labels import draw, number_labels

SEED, FOLDS = 0, 5
SOLVERS: dict[str, Callable[[], Any]] = {
    "logistic regression": lambda: LogisticRegression(max_iter=1000),
    "cross-validated": lambda: GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.1, 1, 10, 100]}, cv=FOLDS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train_file")
    parser.add_argument("test_file")
    parser.add_argument("--model", default="general-english")
    parser.add_argument("--peer", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sizes", nargs="+", type=int, default=[5, 25, 100, 1000], help=f"each {FOLDS} or more")
    parser.add_argument("--pool", type=int, default=3000, help="rows of each class to draw from")
    parser.add_argument("--trials", type=int, default=10)
    args = parser.parse_args()
    train, test = load_sentences(args.train_file), load_sentences(args.test_file)[:]
    pool = train[draw(number_labels(train["label"][:])[1], args.pool, SEED, 0).tolist()]
    labels, accuracy = np.array(pool["label"]), {}
    for name, original in {"the default classifier": None, "on the VAE's own encoder": False}.items():
        features = SentenceClassifier.from_pretrained(args.model, original_encoder=original).features
        data = features(pool["text"]), labels, features(test["text"]), test["label"]
        accuracy[name] = few_label_curve(*data, args.sizes, trials=args.trials, seed=SEED)

    peer, targets = SentenceTransformer(args.peer), number_labels(pool["label"])[1]
    known, asked = (peer.encode(rows["text"], normalize_embeddings=True) for rows in (pool, test))
    draws = {size: [draw(targets, size, SEED, trial) for trial in range(args.trials)] for size in args.sizes}
    for name, solver in SOLVERS.items():
        accuracy[f"{Path(args.peer).name}, {name}"] = {
            size: [solver().fit(known[rows], labels[rows]).score(asked, test["label"]) for rows in trials]
            for size, trials in draws.items()
        }
    settings = {"model": Path(args.model).name, "pool": args.pool, "test_sentences": len(asked), "seed": SEED}
    print(json.dumps({"settings": settings, "accuracy": accuracy}))


if __name__ == "__main__":
    main()
