"""The figures of the included model, or the same for another model.

python benchmarks/shipped_model.py snli/test.txt common_voice/test.txt --training both.txt
"""

import argparse
import json
import random
from itertools import product
from typing import Any

from sacrebleu import corpus_bleu

from optimus_hf import LatentSpace, evaluate_latent_space
from optimus_hf.data.loading import read_rows
from optimus_hf.evaluation.diversity import words_of

PAIRS, ANALOGIES, SAMPLES = 200, 100, 1000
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
        found = space.decode(space.encode(b) - space.encode(a) + space.encode(c))
        shares[name] = sum(map(str.__eq__, found, answers)) / ANALOGIES
    return shares


def on_held_out(space: LatentSpace, sentences: list[str]) -> dict[str, Any]:
    decoded = space.reconstruct(sentences)
    probes = evaluate_latent_space(space.model, space.processor, sentences, trials=PAIRS)
    return {
        "sentences": len(sentences),
        "bleu": corpus_bleu(decoded, [sentences]).score,
        "exact_match": sum(map(str.__eq__, decoded, sentences)) / len(sentences),
        "kl": space.posterior(sentences).kl().sum(1).mean().item(),
        **{name: value for name, value in probes.items() if "point" in name},
    }


def of_samples(space: LatentSpace, training: list[str]) -> dict[str, float]:
    samples = [tuple(words_of(text)) for text in space.sample(SAMPLES, seed=0)]
    known = {tuple(words_of(text)) for text in training}
    return {"distinct": len(set(samples)) / SAMPLES, "copied": sum(text in known for text in samples) / SAMPLES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("held_out", nargs="+", help="files of sentences that the model never saw")
    parser.add_argument("--training", required=True, help="the file it was trained on")
    parser.add_argument("--model", help="default: the shipped one")
    args = parser.parse_args()
    texts = {path: [row.text for row in read_rows(path)] for path in (*args.held_out, args.training)}
    space = LatentSpace.from_pretrained(args.model)
    report = {path: on_held_out(space, texts[path]) for path in args.held_out}
    report |= {"number_analogies": number_analogies(space), "samples": of_samples(space, texts[args.training])}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
