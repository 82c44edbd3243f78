"""Time `optimus-hf train` with its defaults, then decode saved vectors of the set-aside prose in another process.

    python -m benchmarks.faithful.round_trips BROAD --output-dir runs/prose

Run it on an idle machine. It prints JSON. Other flags are passed on to `optimus-hf train`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from optimus_hf import LatentSpace

from ..main_job import train
from .prose import add_prose_arguments, set_aside, training_sentences

EACH = 200
LONG_ROWS = 20
LENGTHS = (80, 100, 120)  # in words, of texts made by joining sentences


def saved_vectors(model: str, texts: list[str], folder: Path) -> np.ndarray:
    (folder / "texts.json").write_text(json.dumps([{"text": text} for text in texts]), "utf-8")
    files = ["--file", folder / "texts.json", "--output", folder / "vectors.npy", "--overwrite"]
    subprocess.run([sys.executable, "-m", "optimus_hf", "encode", "--model", model, *files], check=True, stdout=2)
    return np.load(folder / "vectors.npy")


def exact(space: LatentSpace, vectors: np.ndarray, texts: list[str]) -> list[bool]:
    return list(map(str.__eq__, space.decode(vectors), texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_prose_arguments(parser)
    parser.add_argument("--output-dir", required=True)
    args, flags = parser.parse_known_args()
    sources = set_aside(args.broad, args.half, EACH)
    texts = [text for some in sources.values() for text in some]
    words = " ".join(sources["wikinews"]).split()
    long = [" ".join(words[row * size : (row + 1) * size]) for size in LENGTHS for row in range(LONG_ROWS)]
    with TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "train.txt")).write_text("\n".join(training_sentences(args.broad)), "utf-8")
        result = {"half": args.half, "flags": flags} | train(str(corpus), args.output_dir, flags)
        vectors, long_vectors = np.split(saved_vectors(args.output_dir, texts + long, Path(scratch)), [len(texts)])

    space = LatentSpace.from_pretrained(args.output_dir)
    rows = np.reshape(exact(space, vectors, texts), (len(sources), EACH))
    rough = {
        "float16": vectors[::5].astype(np.float16),
        "two decimals": vectors[::5].round(2),
    }
    everything = [text for some in set_aside(args.broad, args.half).values() for text in some]
    result |= {
        "sentences": len(texts),
        "exact": dict(zip(sources, rows.mean(1).tolist(), strict=True)),
        "exact_when_kept_in": {name: np.mean(exact(space, kept, texts[::5])) for name, kept in rough.items()},
        "exact_by_words": dict(
            zip(LENGTHS, np.reshape(exact(space, long_vectors, long), (len(LENGTHS), -1)).mean(1).tolist(), strict=True)
        ),
        "most_tokens_in_the_half": max(map(len, space.processor(everything, padding=False)["labels"])) - 2,
        "threads": torch.get_num_threads(),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
