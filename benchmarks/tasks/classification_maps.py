"""t-SNE coordinates of labelled sentences under each VAE's encoder, and under the first one's before VAE training.

python benchmarks/tasks/classification_maps.py test.tsv --model everyday-english runs/yelp --output feature_maps.json
"""

import argparse
import json
from pathlib import Path

from optimus_hf import load_sentences
from optimus_hf.plots.latent_map import mappable, project
from optimus_hf.tasks import SentenceClassifier

SENTENCES, SEED = 1000, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", nargs="+", default=["everyday-english"])
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    rows = load_sentences(args.file).shuffle(seed=SEED)[:SENTENCES]
    if "label" not in rows:
        parser.error(f"{args.file} has no labels.")
    encoders = {Path(name).name: (name, False) for name in args.model} | {"before VAE training": (args.model[0], True)}
    maps = {}
    for title, (name, original) in encoders.items():
        features = SentenceClassifier.from_pretrained(name, original_encoder=original).features(rows["text"])
        maps[title] = project(mappable(features), "tsne", SEED)[0].T.astype(float).round(1).tolist()
    args.output.write_text(json.dumps({"settings": {"seed": SEED}, "labels": rows["label"], "maps": maps}) + "\n")


if __name__ == "__main__":
    main()
