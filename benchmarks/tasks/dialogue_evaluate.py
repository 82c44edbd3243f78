"""Score a model from dialogue_train.py on DailyDialog rows that are not in its training file, beside baselines.

With --sherlock it scores each setting of the style knob instead.
"""

import argparse
import json
import random
from itertools import chain
from pathlib import Path
from statistics import fmean

import nltk
import torch
from dialogue_data import read_dialogues, read_styled
from dialogue_scores import Embedder, StyleJudge, recall_and_precision, resampled, shared_words, with_error
from dialogue_train import TURNS

from optimus_hf.evaluation.diversity import copied, distinct_ngrams
from optimus_hf.tasks import Responder
from optimus_hf.tasks.dialogue.responder import CANDIDATES

FILES = {"valid": "valid.jsonl", "test": "test_multiref.jsonl"}
CONSTANT = "I don't know what you mean."


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dailydialog", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path, help="a new JSON file")
    parser.add_argument("--sherlock", type=Path)
    parser.add_argument("--split", choices=FILES, default="test")
    parser.add_argument("--contexts", type=int, default=400)
    parser.add_argument("--replies", type=int, default=10)
    parser.add_argument("--candidates", type=int, default=CANDIDATES)
    parser.add_argument("--max-new-tokens", type=int, default=44)
    parser.add_argument("--styles", type=float, nargs="+", default=[0, 1, 1.5, 2])
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L12-v2")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--replies-file", type=Path, help="also keep the contexts and replies, to read them")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists: choose another name")
    return args


def main():
    args = parse_arguments()
    training = [row["responses"][0] for row in read_dialogues(args.dailydialog / "train.jsonl")]
    unseen = [row for row in read_dialogues(args.dailydialog / FILES[args.split]) if not row["in_train"]]
    rows = random.Random(0).sample(unseen, args.contexts)
    contexts, references = [row["turns"][-TURNS:] for row in rows], [row["responses"] for row in rows]
    responder, embedder = (
        Responder.from_pretrained(args.model, dtype=args.dtype, batch_size=256),
        Embedder(args.embedder),
    )
    results, systems, draws, written, judge, known = {}, {}, {}, {}, None, training

    def score(name, replies, wanted=references):
        recall, precision = zip(*map(recall_and_precision, replies, wanted), strict=True)
        scores = {"recall": recall, "precision": precision, "similarity": embedder.similarities(replies, wanted)}
        scores["echo"] = [
            fmean(shared_words(text, turns[-1]) for text in some) for some, turns in zip(replies, contexts, strict=True)
        ]
        if judge:
            scores["style"] = list(map(judge.score, replies))
        draws[name], texts = resampled(scores), list(chain(*replies))
        distinct = distinct_ngrams(texts, 2)  # None if no reply has two words
        systems[name] = {figure: with_error(values) for figure, values in draws[name].items()} | {
            "distinct_2": distinct and round(distinct, 4),
            "copied_from_training": round(sum(copied(texts, known)) / len(texts), 4),
            "words": round(sum(len(text.split()) for text in texts) / len(texts), 1),
        }
        print(name, systems[name], flush=True)

    def compare(name, baseline):
        gaps = {figure: with_error(draws[name][figure] - draws[baseline][figure]) for figure in ("f1", "similarity")}
        systems[baseline]["below_the_model_by"] = gaps

    def score_model(name, style, candidates=args.candidates):
        replies = written[name] = responder.respond_all(
            contexts, args.replies, style=style, candidates=candidates, max_new_tokens=args.max_new_tokens, seed=0
        )
        score(name, replies)
        # The rows are in random order, so this gives each the replies to another's context.
        score(f"{name}, shuffled contexts", replies[1:] + replies[:1])
        compare(name, f"{name}, shuffled contexts")

    if args.sherlock:
        styled, held_out = (read_styled(args.sherlock / f"{split}.txt") for split in ("train", args.split))
        judge, ordinary, known = (
            StyleJudge(training, styled),
            [row["responses"][0] for row in unseen],
            training + styled,
        )
        results["judge"] = {
            "balanced_accuracy": round(judge.accuracy(ordinary, held_out), 4),
            "score_of_real_replies": round(judge.score(ordinary), 4),
            "score_of_real_style": round(judge.score(held_out), 4),
        }
        for style in args.styles:
            score_model(f"style {style:g}", style)
        # Would any move of that length do?
        direction = responder.model.style_direction
        other = torch.randn(direction.shape, generator=torch.Generator().manual_seed(0)).to(direction)
        direction.copy_(other * direction.norm() / other.norm())
        score_model(f"style {max(args.styles):g}, random direction", max(args.styles))
    else:
        score_model("model", 0)
        if args.candidates > 1:
            score_model("model, 1 candidate", 0, 1)
        chance = random.Random(0)
        for name, replies in {
            "random training replies": [chance.sample(training, args.replies) for _ in rows],
            "one constant reply": [[CONSTANT] for _ in rows],
            "the last turn repeated": [turns[-1:] for turns in contexts],
        }.items():
            score(name, replies)
            compare("model", name)
        if args.split == "test":  # the only one with several references
            score("a human reply", [some[:1] for some in references], [some[1:] for some in references])

    settings = {name: getattr(args, name) for name in ("split", "contexts", "replies", "candidates", "dtype")} | {
        "unseen_rows": len(unseen),
        "embedder": Path(args.embedder).name,
        "nltk": nltk.__version__,
        "max_new_tokens": args.max_new_tokens,
        "constant_reply": CONSTANT,
        "training": json.loads((args.model / "run.json").read_text())
        | {name: responder.model.config.training_run[name] for name in ("steps", "settings")},
    }
    args.output.write_text(json.dumps({"settings": settings, **results, "systems": systems}, indent=1) + "\n")
    if args.replies_file:
        args.replies_file.write_text(json.dumps({"contexts": contexts, **written}))


if __name__ == "__main__":
    main()
