"""The figures of everyday-english, or the same for another model with no wording.

python benchmarks/shipped_model.py snli/test.txt common_voice/test.txt --training both.txt --by-length snli/valid.txt
"""

import argparse
import json
import math
import random
from itertools import product
from typing import Any

from sacrebleu import corpus_bleu

from optimus_hf import LatentSpace, evaluate_latent_space
from optimus_hf.data.loading import read_rows
from optimus_hf.evaluation.diversity import words_of
from optimus_hf.evaluation.fluency import DEFAULT_CRITIC

PAIRS, ANALOGIES, SAMPLES, BY_LENGTH = 200, 100, 1000, 500
LENGTHS = {
    "up to 8": (0, 8),
    "9 to 12": (9, 12),
    "13 to 16": (13, 16),
    "17 or more": (17, math.inf),
    "all": (0, math.inf),
}
PLURALS = {
    **{"man": "men", "woman": "women", "child": "children", "person": "people"},
    **{noun: f"{noun}s" for noun in ("boy", "girl", "dog", "cat", "horse", "worker", "student", "doctor")},
}
ACTIVITIES = (
    *("running", "sleeping", "eating", "swimming", "waiting", "jumping"),
    *("walking in the park", "sitting on a bench", "playing in the snow", "crossing the street"),
)


def number_analogies(space: LatentSpace) -> dict[str, float]:
    """The share of answers that are right to the letter, from one fixed example and from a random one each."""
    pairs = [
        (f"A {noun} is {activity}.", f"Two {PLURALS[noun]} are {activity}.")
        for noun, activity in product(PLURALS, ACTIVITIES)
    ]
    generator = random.Random(0)
    cases = generator.sample(pairs[1:], ANALOGIES)
    examples = {
        "fixed_example": [pairs[0]] * ANALOGIES,
        "random_example": [generator.choice([pair for pair in pairs if pair != case]) for case in cases],
    }
    c, answers = zip(*cases, strict=True)
    shares = {}
    for name, chosen in examples.items():
        a, b = zip(*chosen, strict=True)
        found = space.edit(c, space.encode(b) - space.encode(a), refine=False)
        shares[name] = sum(map(str.__eq__, found, answers)) / ANALOGIES
    return shares


def on_held_out(space: LatentSpace, sentences: list[str], critic: str) -> dict[str, Any]:
    decoded = space.reconstruct(sentences)
    probes = evaluate_latent_space(space.model, space.processor, sentences, trials=PAIRS, critic=critic)
    return {
        "sentences": len(sentences),
        "bleu": corpus_bleu(decoded, [sentences]).score,
        "exact_match": sum(map(str.__eq__, decoded, sentences)) / len(sentences),
        "kl": space.posterior(sentences).kl().sum(1).mean().item(),
        **{name: value for name, value in probes.items() if "point" in name},
    }


def by_length(space: LatentSpace, sentences: list[str]) -> dict[str, dict[str, float]]:
    """BLEU for each range of word counts, on evenly spaced sentences."""
    sentences = sentences[:: max(1, len(sentences) // BY_LENGTH)][:BY_LENGTH]
    pairs, groups = list(zip(space.reconstruct(sentences), sentences, strict=True)), {}
    for name, (fewest, most) in LENGTHS.items():
        if chosen := [pair for pair in pairs if fewest <= len(pair[1].split()) <= most]:
            decoded, references = zip(*chosen, strict=True)
            groups[name] = {"sentences": len(chosen), "bleu": corpus_bleu(decoded, [references]).score}
    return groups


def of_samples(space: LatentSpace, training: list[str]) -> dict[str, float]:
    samples = [tuple(words_of(text)) for text in space.sample(SAMPLES, seed=0)]
    known = {tuple(words_of(text)) for text in training}
    return {"distinct": len(set(samples)) / SAMPLES, "copied": sum(text in known for text in samples) / SAMPLES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("held_out", nargs="+", help="files of sentences that the model never saw")
    parser.add_argument("--training", required=True, help="the file it was trained on")
    parser.add_argument("--model", default="everyday-english")
    parser.add_argument("--by-length", help="other held-out sentences, for BLEU by their length")
    parser.add_argument("--critic", default=DEFAULT_CRITIC)
    args = parser.parse_args()
    paths = filter(None, (*args.held_out, args.training, args.by_length))
    texts = {path: [row.text for row in read_rows(path)] for path in paths}
    space = LatentSpace.from_pretrained(args.model)
    report = {
        "settings": vars(args),
        "held_out": {path: on_held_out(space, texts[path], args.critic) for path in args.held_out},
        "number_analogies": number_analogies(space),
        "samples": of_samples(space, texts[args.training]),
        "by_length": args.by_length and by_length(space, texts[args.by_length]),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
