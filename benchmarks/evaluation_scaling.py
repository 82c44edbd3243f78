"""Peak memory and time of `evaluate_vae` on N sentences and on ten times as many, each in a process of its own.

    python benchmarks/evaluation_scaling.py snli/valid.txt --model runs/snli

Run it on an idle Linux machine. It prints JSON.
"""

import argparse
import json
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def measure(model: str, sentences: list[str], samples: int) -> dict[str, float]:
    from optimus_hf import LatentSpace, evaluate_vae

    space = LatentSpace.from_pretrained(model, device="cpu")
    evaluate_vae(space.model, space.processor, sentences[:2], samples=1)  # pays for the imports
    start = time.perf_counter()
    evaluate_vae(space.model, space.processor, sentences, samples=samples)
    return {
        "sentences": len(sentences),
        "seconds": time.perf_counter() - start,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def in_new_process(model: str, sentences: list[str], samples: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, model, sentences, samples).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="one sentence a line")
    parser.add_argument("--model", required=True)
    parser.add_argument("--sentences", type=int, default=200, help="the smaller size")
    parser.add_argument("--samples", type=int, default=1)
    args = parser.parse_args()
    sentences = random.Random(0).sample(Path(args.file).read_text(encoding="utf-8").splitlines(), 10 * args.sentences)
    small, large = (in_new_process(args.model, some, args.samples) for some in (sentences[: args.sentences], sentences))
    ratios = {name: large[name] / small[name] for name in small}
    print(json.dumps({"small": small, "large": large, "ratio": ratios}, indent=2))


if __name__ == "__main__":
    main()
