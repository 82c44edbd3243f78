"""How many set-aside sentences come back exactly, with refinement and without it.

python -m benchmarks.faithful.refinement BROAD > benchmarks/results/refinement.json
"""

import argparse
import json
import time
from typing import Any

import sacrebleu
import torch

from optimus_hf import LatentSpace
from optimus_hf.space.refinement import DEFAULT_BUDGET

from .prose import add_prose_arguments, set_aside

LENGTHS = ((1, 10), (11, 20), (21, 40))  # in words


def measure(space: LatentSpace, sources: dict[str, list[str]], budget: int) -> dict[str, Any]:
    texts = [text for lines in sources.values() for text in lines]
    names = [name for name, lines in sources.items() for _ in lines]
    means = space.encode(texts)
    start = time.process_time()
    refined = space.encode(texts, refine=budget)
    seconds = time.process_time() - start
    written = {"plain": space.decode(means), "refined": space.decode(refined.numpy())}

    def exact(rows: list[int]) -> dict[str, Any]:
        shares = {name: sum(found[row] == texts[row] for row in rows) / len(rows) for name, found in written.items()}
        return {"sentences": len(rows), **shares}

    groups = {name: [row for row, source in enumerate(names) if source == name] for name in sources}
    for low, high in LENGTHS:
        groups[f"{low} to {high} words"] = [row for row, text in enumerate(texts) if low <= len(text.split()) <= high]
    return {
        "exact": {name: exact(rows) for name, rows in {"all": list(range(len(texts))), **groups}.items() if rows},
        "bleu": {name: sacrebleu.corpus_bleu(found, [texts]).score for name, found in written.items()},
        "move_over_length": ((refined - means).norm(dim=1) / means.norm(dim=1)).mean().item(),
        "core_seconds_per_sentence": seconds / len(texts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_prose_arguments(parser)
    parser.add_argument("--model", default="everyday-english")
    parser.add_argument("--each", type=int, default=30, help="how many sentences of each source")
    parser.add_argument("--budget", type=int, default=DEFAULT_BUDGET, help="the most steps for a sentence")
    args = parser.parse_args()
    figures = measure(LatentSpace.from_pretrained(args.model), set_aside(args.broad, args.half, args.each), args.budget)
    settings = {"model": args.model, "half": args.half, "budget": args.budget, "threads": torch.get_num_threads()}
    print(json.dumps(settings | figures, indent=1))


if __name__ == "__main__":
    main()
