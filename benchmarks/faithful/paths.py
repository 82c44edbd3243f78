"""Seven-step paths between random short sentences: how many differ, the largest step, and the fluency of the middle.

python -m benchmarks.faithful.paths BROAD --everyday snli/test.txt common_voice/test.txt > benchmarks/results/paths.json
"""

import argparse
import json
import random
import re
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import torch
from nltk import edit_distance
from tqdm.auto import tqdm

from optimus_hf import LatentSpace
from optimus_hf.evaluation.fluency import Critic

from .prose import add_prose_arguments, set_aside

STEPS = 7
MAX_WORDS = 15
METHODS = ("linear", "gradual")
JUDGE = "HuggingFaceTB/SmolLM2-135M"


def words(text: str) -> list[str]:
    return re.sub(r"[^\w\s]", "", text.lower()).split()


def random_pairs(sources: list[list[str]], count: int, seed: int) -> list[tuple[str, str]]:
    """Each end is from any of the sources, with equal chances."""
    short = [[text for text in lines if 0 < len(text.split()) <= MAX_WORDS] for lines in sources]
    generator, pairs = random.Random(seed), []
    while len(pairs) < count:
        a, b = (generator.choice(generator.choice(short)) for _ in range(2))
        if words(a) != words(b):
            pairs.append((a, b))
    return pairs


def figures(pairs: list[tuple[str, str]], paths: list[list[str]], judge: Critic) -> dict[str, Any]:
    """Distances and perplexities are relative to the given ends, which a linear path may not reach."""
    rows, losses = [], []
    for ends, path in zip(pairs, paths, strict=True):
        (a, b), stops = map(words, ends), [words(text) for text in path]
        nats, tokens = judge.losses([*ends, *path[2:5]])
        losses.append([nats[:2].sum(), tokens[:2].sum(), nats[2:].sum(), tokens[2:].sum()])
        rows.append(
            {
                "distinct": len(set(map(tuple, stops))),
                "largest_step": max(edit_distance(*step) for step in pairwise(stops)) / edit_distance(a, b),
                "perplexity_ratio": (nats[2:].sum() / tokens[2:].sum() - nats[:2].sum() / tokens[:2].sum())
                .exp()
                .item(),
                "middle_with_a_new_word": fmean(bool(set(stop) - {*a, *b}) for stop in stops[2:5]),
            }
        )
    result = {}
    for name in rows[0]:
        values = [row[name] for row in rows]
        result |= {name: fmean(values), f"{name}_error": stdev(values) / len(values) ** 0.5}
    end_nats, end_tokens, middle_nats, middle_tokens = torch.tensor(losses).sum(0)
    return result | {
        "perplexity_ratio_median": median(row["perplexity_ratio"] for row in rows),
        "end_perplexity": (end_nats / end_tokens).exp().item(),
        "middle_perplexity": (middle_nats / middle_tokens).exp().item(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_prose_arguments(parser)
    parser.add_argument(
        "--everyday", type=Path, nargs="+", help="files of everyday sentences, measured as a second set"
    )
    parser.add_argument("--model", default="general-english")
    parser.add_argument("--judge", default=JUDGE, help="a language model that the search does not use")
    parser.add_argument("--pairs", type=int, default=30, help="at least 2")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--paths", type=Path, help="also write every path to this file, to read them")
    args = parser.parse_args()
    sets = {"prose": list(set_aside(args.broad, args.half).values())}
    if args.everyday:
        sets["everyday"] = [path.read_text(encoding="utf-8").splitlines() for path in args.everyday]
    space = LatentSpace.from_pretrained(args.model)
    space.quiet, judge = True, Critic(args.judge, space.model.device)

    results: dict[str, Any] = {name: {} for name in sets}
    for name, sources in sets.items():
        pairs = random_pairs(sources, args.pairs, args.seed)
        for method in METHODS:
            start = time.process_time()
            paths = [space.interpolate(*ends, STEPS, method) for ends in tqdm(pairs, f"{name}, {method}")]
            seconds = (time.process_time() - start) / len(pairs)
            if args.paths:
                with args.paths.open("a", encoding="utf-8") as file:
                    file.writelines(f"# {name}, {method}\n" + "\n".join(path) + "\n\n" for path in paths)
            results[name][method] = figures(pairs, paths, judge) | {"core_seconds_per_path": seconds}
    settings = {name: getattr(args, name) for name in ("model", "half", "judge", "pairs", "seed")}
    print(json.dumps(settings | {"threads": torch.get_num_threads(), "sets": results}, indent=1))


if __name__ == "__main__":
    main()
