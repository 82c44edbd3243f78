"""The tense exercise: BLEU-4 on its ten test pairs, and the Gaussian scores, for both ways of training.

    python -m benchmarks.recurrent.tenses tense/train.txt tense/test.txt --output-dir runs/tenses

Other flags are passed on to `optimus-hf train`.
"""

import argparse
import shlex
from pathlib import Path
from statistics import mean

from optimus_hf import LatentSpace, evaluate_forms
from optimus_hf.data.forms import read_forms
from optimus_hf.evaluation.forms import character_bleu

from .runs import save, trained

MODES = {
    "self": "--pairs self --beta-max 0.6",
    "any": "--pairs any --beta-max 0.7",
}
SHARED = "--architecture cvae --embedding-size 32 --logging-steps 500"
DRAWS = 10  # of 100 rows each. One draw's score has a standard error of about 0.05.
# The exercise fixes the tenses of its test file by line.
TEST_TENSES = (
    *(("base", "past"), ("base", "progressive"), ("base", "third"), ("base", "third"), ("past", "third")),
    *(("base", "progressive"), ("past", "base"), ("progressive", "base"), ("progressive", "past")),
    ("progressive", "third"),
)


def table_figures(space: LatentSpace, table: list[list[str]]) -> dict[str, float]:
    """The figures that need no test pair, by which settings are chosen."""
    whole = evaluate_forms(space.model, space.processor, table, batch_size=512)
    draws = [evaluate_forms(space.model, space.processor, table[:1], table, seed=seed) for seed in range(DRAWS)]
    names = "gaussian_word_score", "gaussian_row_score", "distinct_rows"
    return {"conversion_bleu": whole["conversion_bleu"], **{name: mean(row[name] for row in draws) for name in names}}


def bleu_on_pairs(space: LatentSpace, pairs: list[list[str]]) -> float:
    words, targets = zip(*pairs, strict=True)
    sources, wanted = zip(*TEST_TENSES, strict=True)
    return mean(map(character_bleu, space.conjugate(words, sources, wanted), targets))


def unseen_figures(space: LatentSpace, unseen: list[list[str]]) -> dict[str, float]:
    if not unseen:
        return {}
    found = evaluate_forms(space.model, space.processor, unseen, batch_size=512)
    return {"unseen_verbs": len(unseen), "unseen_accuracy": found["conversion_accuracy"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train_file", type=Path)
    parser.add_argument("test_file", type=Path, help="the exercise's ten lines of an input and a target")
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--unseen", help="another table; its verbs with no word in train_file are converted too")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args, extra = parser.parse_known_args()
    table = read_forms(str(args.train_file)).rows
    pairs = read_forms(str(args.test_file), ["input", "target"], header=False).rows
    if len(pairs) != len(TEST_TENSES):
        parser.error(f"{args.test_file} has {len(pairs)} pairs, and the exercise has {len(TEST_TENSES)}.")
    seen = {word for row in table for word in row}
    unseen = [row for row in read_forms(args.unseen).rows if seen.isdisjoint(row)] if args.unseen else []
    if args.unseen and not unseen:
        parser.error(f"Every verb of {args.unseen} has a word in {args.train_file}.")
    rows = {}
    for mode in args.modes:
        runs = {}
        for seed in args.seeds:
            flags = f"{SHARED} {MODES[mode]} --seed {seed} {shlex.join(extra)}".strip()
            space, minutes = trained(args.output_dir, args.train_file, flags)
            runs[seed] = table_figures(space, table) | unseen_figures(space, unseen)
            runs[seed] |= {"test_bleu": bleu_on_pairs(space, pairs), "minutes": minutes}
        rows[mode] = {key: mean(run[key] for run in runs.values()) for key in runs[seed]} | {"seeds": runs}
    save(args, extra, "tenses", rows)


if __name__ == "__main__":
    main()
