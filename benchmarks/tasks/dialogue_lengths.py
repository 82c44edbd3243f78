"""How much of F1 is length? Scores a model's test replies beside random training replies of the same lengths."""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

from dialogue_data import read_dialogues
from dialogue_scores import recall_and_precision, resampled, tokens, with_error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dailydialog", type=Path)
    parser.add_argument("replies_file", type=Path, help="from dialogue_evaluate.py --replies-file")
    parser.add_argument("output", type=Path, help="a new JSON file")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists: choose another name")

    written = json.loads(args.replies_file.read_text())
    unseen = [row for row in read_dialogues(args.dailydialog / "test_multiref.jsonl") if not row["in_train"]]
    rows = random.Random(0).sample(unseen, len(written["contexts"]))
    if [row["turns"][-1] for row in rows] != [turns[-1] for turns in written["contexts"]]:
        parser.error(f"{args.replies_file} holds replies to other contexts than the test sample's")
    by_length, chance = defaultdict(list), random.Random(0)
    for row in read_dialogues(args.dailydialog / "train.jsonl"):
        by_length[len(tokens(row["responses"][0]))].append(row["responses"][0])

    def as_long_as(reply):
        return chance.choice(by_length[min(by_length, key=lambda length: abs(length - len(tokens(reply))))])

    def f1(replies):
        recall, precision = zip(*map(recall_and_precision, replies, (row["responses"] for row in rows)), strict=True)
        return resampled({"recall": recall, "precision": precision})["f1"]

    ours, matched = f1(written["model"]), f1([list(map(as_long_as, some)) for some in written["model"]])
    figures = {"model": ours, "random replies of the same lengths": matched, "difference": ours - matched}
    results = {"contexts": len(rows), "f1": {name: with_error(values) for name, values in figures.items()}}
    args.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
