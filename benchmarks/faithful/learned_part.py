"""Set a model with a wording beside a plain one: its learned part alone, its samples, and its edits.

    python -m benchmarks.faithful.learned_part BROAD --model runs/prose --plain runs/prose-plain

It prints JSON, and on standard error some of what the models wrote.
"""

import argparse
import json
import sys
from typing import Any

import torch
from sacrebleu import corpus_bleu

from optimus_hf import LatentSpace
from optimus_hf.evaluation.fluency import Critic
from optimus_hf.latent.wording import with_blank

from .prose import add_prose_arguments, set_aside
from .sentences import EXAMPLES, TESTS, in_tense

EACH, SAMPLES = 100, 500
JUDGE = "HuggingFaceTB/SmolLM2-135M"
EDITS = (("present", "past"), ("past", "present"), ("present", "future"))


def exact_edits(space: LatentSpace, half: str, source: str, target: str) -> int:
    direction = space.direction(in_tense(EXAMPLES, source), in_tense(EXAMPLES, target))
    edited, wanted = space.edit(in_tense(TESTS[half], source), direction, refine=False), in_tense(TESTS[half], target)
    wrong = [ours for ours, right in zip(edited, wanted, strict=True) if ours != right]
    print(f"Wrong, to the {target}:", *wrong[:8], sep="\n  ", file=sys.stderr)
    return len(wanted) - len(wrong)


def measure(space: LatentSpace, texts: list[str], half: str, judge: Critic) -> dict[str, Any]:
    decoded = space.decode(with_blank(space.posterior(texts).learned.mean, space.latent_size))
    samples = space.sample(SAMPLES, seed=0)
    print("Samples:", *samples[:8], sep="\n  ", file=sys.stderr)
    return {
        "bleu_without_wording": corpus_bleu(decoded, [texts]).score,
        "exact_without_wording": sum(map(str.__eq__, decoded, texts)) / len(texts),
        **judge.perplexity("sample_perplexity", samples),
        "sample_words": sum(len(text.split()) for text in samples) / SAMPLES,
        "edits": {f"{source} to {target}": exact_edits(space, half, source, target) for source, target in EDITS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_prose_arguments(parser)
    parser.add_argument("--model", required=True)
    parser.add_argument("--plain", required=True, help="the same run with --wording-tokens 0")
    args = parser.parse_args()
    texts = [text for some in set_aside(args.broad, args.half, EACH).values() for text in some]
    judge = Critic(JUDGE, torch.device("cpu"))
    models = {"with a wording": args.model, "plain": args.plain}
    result = {
        "half": args.half,
        "sentences": len(texts),
        "samples": SAMPLES,
        "edited": len(in_tense(TESTS[args.half], "past")),
        "models": {
            name: measure(LatentSpace.from_pretrained(folder), texts, args.half, judge)
            for name, folder in models.items()
        },
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
