"""How many labels does a frozen encoder need? Draws the curve, and a t-SNE map, beside the encoder before VAE training.

python examples/tasks/run_few_labels.py train.tsv test.tsv --output-dir few-labels
python examples/tasks/run_few_labels.py train.tsv test.tsv --output-dir few-labels --model general-english my-vae
"""

import argparse
import json
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import mean, pstdev
from typing import Any

from optimus_hf import load_sentences
from optimus_hf.tasks import SentenceClassifier, few_label_curve, plot_feature_maps, plot_few_label_curves

BASELINE = "before VAE training"
MAPPED = 1000  # test sentences


def read(source: str, args: argparse.Namespace) -> Any:
    rows = load_sentences(source, text_column=args.text_column, label_column=args.label_column)
    if "label" not in rows.column_names:
        raise ValueError(f"{source} has no label column. Add one, or name it with --label-column.")
    if None in (labels := rows["label"][:]):
        raise ValueError(f"Row {labels.index(None) + 1} of {source} has no label. Give it one, or remove it.")
    return rows.shuffle(seed=args.seed)


def run(args: argparse.Namespace) -> None:
    if args.output_dir.exists() and (args.output_dir.is_file() or any(args.output_dir.iterdir())):
        raise ValueError(f"{args.output_dir} is not an empty folder. Choose another --output-dir.")
    train, test = read(args.train_file, args), read(args.test_file, args)[:]
    seen: Counter[str] = Counter()
    kept = []
    for row, label in enumerate(train["label"][:]):
        seen[label] += 1
        if seen[label] <= max(args.pool, *args.sizes):
            kept.append(row)
    pool = train[kept]

    def curve(pool_features: Any, test_features: Any, trials: int) -> dict[int, list[float]]:
        data = pool_features, pool["label"], test_features, test["label"]
        return few_label_curve(*data, args.sizes, trials=trials, seed=args.seed)

    curve([[0.0]] * len(kept), [[0.0]] * len(test["label"]), 1)  # bad labels stop the script before any encoding
    args.output_dir.mkdir(parents=True, exist_ok=True)
    load = partial(SentenceClassifier.from_pretrained, dtype=args.dtype)
    classifiers = {name: load(name, original_encoder=False) for name in args.model}
    classifiers[BASELINE] = load(args.model[0], original_encoder=True)
    curves, maps = {}, {}
    for name, classifier in classifiers.items():
        features = classifier.features(test["text"])
        curves[name], maps[name] = curve(classifier.features(pool["text"]), features, args.trials), features[:MAPPED]
        print(
            name, *(f"{size}: {mean(each):.3f} ± {pstdev(each):.3f}" for size, each in curves[name].items()), sep="\n  "
        )

    (args.output_dir / "curves.json").write_text(json.dumps(curves))
    plot_few_label_curves(curves).savefig(args.output_dir / "curves.png")
    plot_feature_maps(maps, test["label"][:MAPPED], args.seed).savefig(args.output_dir / "maps.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train_file", help="labelled sentences to draw from, in any format that the commands read")
    parser.add_argument("test_file", help="labelled sentences to score")
    parser.add_argument("--output-dir", type=Path, required=True, help="for curves.json, curves.png and maps.png")
    parser.add_argument("--model", nargs="+", default=["general-english"], help="VAEs; the first gives the baseline")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 5, 10, 25, 50, 100], help="labels per class")
    parser.add_argument("--trials", type=int, default=10, help="random draws at each size")
    parser.add_argument("--pool", type=int, default=3000, help="rows per class to encode and draw from")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--text-column")
    parser.add_argument("--label-column")
    parser.add_argument("--seed", type=int, default=0)
    try:
        run(parser.parse_args())
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
