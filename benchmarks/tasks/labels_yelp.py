"""Label-conditional generation and sentiment transfer on short Yelp reviews, judged by a classifier of n-grams.

python benchmarks/tasks/labels_yelp.py DATA --model yelp-vae --output labels.json

DATA holds train.tsv, valid.tsv, test.tsv and references.tsv. With --validation the last two are not read: 1,000
training sentences are held out in the place of the test set, and a transfer's BLEU is against its own input.
"""

import argparse
import csv
import json
import re
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Any

from sacrebleu import BLEU
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from optimus_hf import LatentSpace, fit_prior, load_sentences
from optimus_hf.evaluation.diversity import copied, self_bleu
from optimus_hf.tasks import LabelConditional, label_conditional, label_generators

SAMPLES, READ_EVERY = 500, 33
PARTS = ("transfer", "generation")
OPPOSITE = {"0": "1", "1": "0"}


def ngrams(sentence: str) -> Counter:
    words = sentence.split()
    return Counter(tuple(words[start : start + n]) for n in range(1, 5) for start in range(len(words) - n + 1))


def bleu_against_all(sentences: list[str], references: list[str]) -> float:
    """Unsmoothed corpus BLEU-4 on whitespace tokens, 0 to 1, with every reference for each sentence."""
    most: dict[tuple[str, ...], int] = {}
    for reference in references:
        most.update({gram: max(count, most.get(gram, 0)) for gram, count in ngrams(reference).items()})
    matched, total = [0] * 4, [0] * 4
    for sentence in sentences:
        for gram, count in ngrams(sentence).items():
            matched[len(gram) - 1] += min(count, most.get(gram, 0))
            total[len(gram) - 1] += count
    lengths = sorted({len(reference.split()) for reference in references})
    closest = sum(min(lengths, key=lambda n: abs(n - len(sentence.split()))) for sentence in sentences)
    return BLEU.compute_bleu(matched, total, total[0], closest).score / 100


def self_bleu_as_spaced(sentences: list[str]) -> float:
    """On whitespace tokens, as in the paper. `self_bleu` would make three tokens of n't, so words become numbers."""
    numbers: dict[str, int] = {}
    rows = [" ".join(str(numbers.setdefault(word, len(numbers))) for word in text.split()) for text in sentences]
    return self_bleu(rows) / 100


def as_corpus(sentence: str) -> str:
    """In lower case and tokenised like the corpus, which the human rewrites are not."""
    return " ".join(re.findall(r"\w+(?=n't)|n't|'\w+|\w+|[^\w\s]", re.sub("[`’]", "'", sentence.lower())))


def measure_generation(space: LatentSpace, models: dict, train: dict, references: list[str], judge: Any, seeds: int):
    asked = [label for label in OPPOSITE for _ in range(SAMPLES // 2)]

    def figures(sentences: list[str]) -> dict[str, float]:
        accuracy, bleu = judge.score(sentences, asked), bleu_against_all(sentences, references)
        return {
            "accuracy": accuracy,
            "bleu": bleu,
            "g_score": (accuracy * bleu) ** 0.5,
            "self_bleu": self_bleu_as_spaced(sentences),
            "copied": mean(copied(sentences, train["text"])),
        }

    def real(seed: int) -> list[str]:
        rows = list(zip(train["text"], train["label"], strict=True))[seed::seeds]
        return [text for label in OPPOSITE for text in [each for each, own in rows if own == label][: SAMPLES // 2]]

    def writer(model: LabelConditional, **options: Any) -> Any:
        return lambda seed: [
            text
            for label in OPPOSITE
            for text in model.sample(SAMPLES // 2, label=label, seed=2 * seed + int(label), **options)
        ]

    writers = {method: writer(model) for method, model in models.items()}
    writers |= {f"{method}, 1 candidate": writer(model, candidates=1) for method, model in models.items()}
    writers |= {"unconditional": lambda seed: space.sample(SAMPLES, seed=seed), "real training sentences": real}
    for name, write in writers.items():
        if name == "unconditional":
            fit_prior(space.model, space.processor, train["text"])
        runs = [figures(write(seed)) for seed in range(seeds)]
        yield name, {**{key: mean(run[key] for run in runs) for key in runs[0]}, "runs": runs}


def measure_transfer(model: LabelConditional, rows: dict, references: list[list[str]], judge: Any, strengths: list):
    asked = [OPPOSITE[label] for label in rows["label"]]
    references = [[as_corpus(text) for text in column] for column in references]

    def figures(sentences: list[str]) -> dict[str, float]:
        bleu = BLEU(tokenize="none", force=True).corpus_score([as_corpus(text) for text in sentences], references)
        return {"accuracy": judge.score(sentences, asked), "bleu": bleu.score}

    yield "copying the input", figures(rows["text"])
    for strength in strengths:
        written = [""] * len(asked)
        for label in OPPOSITE:
            chosen = [row for row, each in enumerate(asked) if each == label]
            rewritten = model.transfer([rows["text"][row] for row in chosen], label, strength, refine=False)
            for row, text in zip(chosen, rewritten, strict=True):
                written[row] = text
        print(*map("{} -> {}".format, rows["text"][::READ_EVERY], written[::READ_EVERY]), sep="\n", file=sys.stderr)
        yield f"strength {strength:g}", figures(written)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--methods", nargs="+", default=["prior", "gan"])
    parser.add_argument("--seeds", type=int, default=3, help=f"how many sets of {SAMPLES} samples")
    parser.add_argument("--strengths", nargs="*", type=float, default=[0, 1])
    parser.add_argument("--dtype", default="float32")
    args = parser.parse_args()

    train, valid = (load_sentences(args.data / name)[:] for name in ("train.tsv", "valid.tsv"))
    if args.validation:
        test, train = ({key: each[part] for key, each in train.items()} for part in (slice(-1000, None), slice(-1000)))
        sources = {key: each[:1000] for key, each in valid.items()}
        rewrites = [sources["text"]]
    else:
        test = load_sentences(args.data / "test.tsv")[:]
        with (args.data / "references.tsv").open(encoding="utf-8") as file:
            table = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        sources = {key: [row[key] for row in table] for key in ("text", "label")}
        rewrites = [[row[f"reference_{number}"] for row in table] for number in range(4)]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, token_pattern=r"\S+", sublinear_tf=True)
    judge = make_pipeline(words, LogisticRegression(C=10, solver="liblinear")).fit(train["text"], train["label"])

    space = LatentSpace.from_pretrained(args.model, dtype=args.dtype, batch_size=128)
    space.quiet = True
    models, seconds = {}, {}
    for method in args.methods:
        start = time.process_time()
        models[method] = LabelConditional.fit(train["text"], train["label"], space, method=method)
        seconds[method] = round(time.process_time() - start)
    settings = {
        **{name: getattr(args, name) for name in ("validation", "seeds", "dtype")},
        "samples": SAMPLES,
        "vae_steps": (space.model.config.training_run or {}).get("steps"),
        **{name.lower(): getattr(label_conditional, name) for name in ("MAX_SENTENCES", "CANDIDATES")},
        **{name.lower(): getattr(label_generators, name) for name in ("ROWS_PER_COMPONENT", "SPREAD", "GAN_STEPS")},
    }
    report = {"settings": settings, "fit_cpu_seconds": seconds}
    report["judge_accuracy"] = judge.score(test["text"], test["label"])
    parts = {
        "transfer": measure_transfer(models[args.methods[0]], sources, rewrites, judge, args.strengths),
        "generation": measure_generation(space, models, train, valid["text"] + test["text"], judge, args.seeds),
    }
    for part in args.parts:
        for name, figures in parts[part]:
            report.setdefault(part, {})[name] = figures
            print(name, {key: round(value, 3) for key, value in figures.items() if key != "runs"}, flush=True)
            args.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
