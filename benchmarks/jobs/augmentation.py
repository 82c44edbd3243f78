"""What variations do for a classifier of intents that has five examples of each."""

import csv
import random
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from optimus_hf import LatentSpace

EXAMPLES, ADDED, SEEDS = 5, 3, 5
SETS = ("banking77", "clinc150")
Rows = list[tuple[str, str]]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def swapped(text: str, chance: random.Random) -> str:
    words = text.split()
    one, other = chance.randrange(len(words)), chance.randrange(len(words))
    words[one], words[other] = words[other], words[one]
    return " ".join(words)


def accuracies(space: LatentSpace, rows: Rows, test: Rows, embedded: Any) -> dict[str, float]:
    """The rows weigh the same in all, so that more of them do not act as a weaker penalty."""
    texts, labels = zip(*rows, strict=True)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(texts)
    features = {
        "embed": (space.embed(texts).numpy(), embedded),
        "tf-idf": (words.transform(texts), words.transform([text for text, _ in test])),
    }
    strength = 100 * EXAMPLES * len(set(labels)) / len(rows)
    return {
        name: LogisticRegression(C=strength, max_iter=300).fit(ours, labels).score(theirs, [label for _, label in test])
        for name, (ours, theirs) in features.items()
    }


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    found: dict[str, dict[str, list[dict[str, float]]]] = {}
    for name in SETS:
        pool = read(data / f"prose/intents/{name}_train.csv")
        if half == "tuning":
            pool, test = pool[::2], pool[1::8]
        else:
            test = read(data / f"prose/intents/{name}_test.csv")
        embedded = space.embed([text for text, _ in test]).numpy()
        for seed in range(SEEDS):
            chance, classes = random.Random(seed), sorted({label for _, label in pool})
            rows = [row for each in classes for row in chance.sample([row for row in pool if row[1] == each], EXAMPLES)]
            varied = space.vary([text for text, _ in rows], ADDED, seed=seed)
            added = {
                "nothing": [],
                "word swaps": [(swapped(text, chance), label) for text, label in rows for _ in range(ADDED)],
                "variations": [(text, label) for (_, label), some in zip(rows, varied, strict=True) for text in some],
            }
            for way, more in added.items():
                found.setdefault(name, {}).setdefault(way, []).append(accuracies(space, rows + more, test, embedded))
    return {"examples": EXAMPLES, "added": ADDED, "accuracy": found}
