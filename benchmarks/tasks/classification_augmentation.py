"""Whether neighbours from `LatentSpace.vary`, given their source's label, help a few-label classifier.

python benchmarks/tasks/classification_augmentation.py train.tsv test.tsv --model yelp --output augmentation.json

Every trial draws its rows from one pool, whose neighbours are written once. "repeated" is the control: as many copies
of each sentence. A judge on the encoder before VAE training, fitted to other rows, counts the labels that survive.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from optimus_hf import LatentSpace, load_sentences
from optimus_hf.tasks import SentenceClassifier
from optimus_hf.tasks.few_labels import REGULARIZATION, draw, fit_linear, number_labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("test_file")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="everyday-english")
    parser.add_argument("--pool", type=int, default=50, help="sentences per class")
    parser.add_argument("--sizes", nargs="+", type=int, default=[5, 10, 25])
    parser.add_argument("--neighbours", type=int, default=4)
    parser.add_argument("--strengths", nargs="*", type=float, default=[0.3], help="beside vary's default")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--judge-rows", type=int, default=2000)
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists: choose another --output")

    train, test = load_sentences(args.train_file).shuffle(seed=0), load_sentences(args.test_file)[:]
    judged, rest = train[: args.judge_rows], train[args.judge_rows :]
    names, targets = number_labels(rest["label"])
    chosen = draw(targets, args.pool, 0, 0)
    texts, targets, answers = [rest["text"][row] for row in chosen], targets[chosen], np.array(test["label"])
    inherited = targets.repeat(args.neighbours)

    space = LatentSpace.from_pretrained(args.model)
    added = {"repeated": [text for text in texts for _ in range(args.neighbours)]}
    for strength in (*args.strengths, None):
        varied = [space.vary(text, args.neighbours, seed, strength, refine=False) for seed, text in enumerate(texts)]
        added[f"vary_{strength or 'default'}"] = [
            new or text for text, row in zip(texts, varied, strict=True) for new in row
        ]

    judge = SentenceClassifier.from_pretrained(args.model, original_encoder=True).fit(judged["text"], judged["label"])
    classifier = SentenceClassifier.from_pretrained(args.model)
    pool, scored = (classifier.features(each).double().numpy() for each in (texts, test["text"]))

    def accuracies(extra: np.ndarray | None, size: int) -> list[float]:
        found = []
        for trial in range(args.trials):
            rows = draw(targets, size, 0, trial)
            features, labels = pool[rows], targets[rows]
            if extra is not None:
                theirs = np.isin(np.arange(len(extra)) // args.neighbours, rows)
                features, labels = (
                    np.concatenate([features, extra[theirs]]),
                    np.concatenate([labels, inherited[theirs]]),
                )
            weight, bias = fit_linear(features, labels, REGULARIZATION)
            found.append(float((np.array(names)[(scored @ weight.T + bias).argmax(1)] == answers).mean()))
        return found

    settings = {name: getattr(args, name) for name in ("pool", "neighbours", "trials", "judge_rows")}
    figures = {"none": {"accuracy": {size: accuracies(None, size) for size in args.sizes}}}
    for name, sentences in added.items():
        extra = classifier.features(sentences).double().numpy()
        figures[name] = {
            "changed": float((np.array(sentences) != added["repeated"]).mean()),
            "label_kept": float((np.array(names)[inherited] == judge.predict(sentences)).mean()),
            "accuracy": {size: accuracies(extra, size) for size in args.sizes},
        }
    judge_accuracy = float((answers == judge.predict(test["text"])).mean())
    report = {"settings": {"model": Path(args.model).name, **settings}, "judge_accuracy": judge_accuracy, **figures}
    args.output.write_text(json.dumps(report) + "\n")
    for name, each in figures.items():
        print(name, {size: round(float(np.mean(trials)), 3) for size, trials in each["accuracy"].items()})


if __name__ == "__main__":
    main()
