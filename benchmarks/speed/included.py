"""An included model's jobs, each beside its peer in the same process. Run it on an idle machine. It prints JSON.

    python -m benchmarks.speed.included common_voice/test.txt snli/test.txt > benchmarks/results/included_speed.json

docs/results.md gives the method.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import AutoModelForCausalLM

from optimus_hf import LatentSpace

from ..start_up import describe_machine

TOKENS, SHORT = range(14, 17), range(7, 13)  # in a sentence to decode, and in the end of a path
ALONE, TOGETHER, PATHS, EMBEDDED = 5, 60, 4, 2000
# A change that the rewriter does not know, and leaves to the editor.
UNKNOWN_EDIT = ["A man is running.", "A man reads a book."], ["A woman is running.", "A woman reads a book."]
Work = Callable[[], Any]


class Stock:
    """transformers' own `generate`, on the model's decoder as it was pretrained."""

    def __init__(self, space: LatentSpace) -> None:
        source = space.model.config.backbone_source("decoder")
        decoder = AutoModelForCausalLM.from_pretrained(source["name"], revision=source["revision"])
        self.decoder, self.processor = decoder.to(space.model.device, space.model.dtype), space.processor

    def tokens_in(self, texts: list[str]) -> list[int]:
        """Those that a decoder writes: the end token, but not the start token."""
        return [len(ids) - 1 for ids in self.processor(texts)["input_ids"]]

    def write(self, rows: int, tokens: int) -> list[str]:
        tokenizer = self.processor.tokenizer
        start = torch.full((rows, 1), tokenizer.bos_token_id, device=self.decoder.device)
        lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": tokenizer.eos_token_id}
        return tokenizer.batch_decode(self.decoder.generate(start, attention_mask=torch.ones_like(start), **lengths))


def race(ours: Work, peer: Work, repeats: int) -> dict[str, Any]:
    """They take turns, so that a slow spell hits both. `ours` has run once already."""
    peer()
    turns: dict[str, list[float]] = {"ours": [], "peer": []}
    for name, work in repeats * [("ours", ours), ("peer", peer)]:
        start = time.perf_counter()
        work()
        turns[name].append(time.perf_counter() - start)
    return {name: median(seconds) for name, seconds in turns.items()} | {"turns": turns}


def beside_stock(stock: Stock, calls: list[Work], repeats: int, is_path: bool = False) -> dict[str, Any]:
    """For each call, stock writes as many rows, of their mean length. For a path it writes one, as long as the ends."""
    counted = [stock.tokens_in([texts[0], texts[-1]] if is_path else texts) for texts in (call() for call in calls)]
    shapes = [(1 if is_path else len(tokens), round(fmean(tokens))) for tokens in counted]
    timed = race(lambda: [call() for call in calls], lambda: [stock.write(*shape) for shape in shapes], repeats)
    return {"calls": len(calls), "rows": shapes[0][0], "tokens": fmean(tokens for _, tokens in shapes), **timed}


def writing_jobs(space: LatentSpace, texts: list[str]) -> dict[str, list[Work]]:
    latents, unknown = space.encode(texts), space.direction(*UNKNOWN_EDIT)
    blank = space._run.blank(latents)
    ways: dict[str, Callable[[slice], list[str]]] = {
        "decode": lambda rows: space.decode(latents[rows]),
        "decode, wording blank": lambda rows: space.decode(blank[rows]),
        "edit by name": lambda rows: space.edit(texts[rows], space.directions[0]),
        "edit by the editor": lambda rows: space.edit(texts[rows], unknown),
        "sample": lambda rows: space.sample(len(texts[rows]), seed=rows.start),
    }
    if not space.directions:
        del ways["edit by name"]
    sizes = {"one": [slice(row, row + 1) for row in range(ALONE)], "many": [slice(0, len(texts))]}
    return {
        f"{name}/{size}": [lambda way=way, rows=rows: way(rows) for rows in slices]
        for name, way in ways.items()
        for size, slices in sizes.items()
    }


def embedding(space: LatentSpace, texts: list[str], repeats: int) -> dict[str, Any]:
    from sentence_transformers import SentenceTransformer

    source = space.model.config.backbone_source("encoder")
    peer = SentenceTransformer(source["name"], revision=source["revision"], device=str(space.model.device))
    peer.to(space.model.dtype)
    space.embed(texts[:TOGETHER])
    timed = race(lambda: space.embed(texts), lambda: peer.encode(texts, normalize_embeddings=True), repeats)
    return {"calls": 1, "rows": len(texts), **timed}


def measure(space: LatentSpace, texts: list[str], repeats: int) -> dict[str, Any]:
    stock = Stock(space)
    lengths = [count - 1 for count in stock.tokens_in(texts)]
    usual, short = ([t for t, n in zip(texts, lengths, strict=True) if n in wanted] for wanted in (TOKENS, SHORT))
    if len(usual) < TOGETHER or len(short) < 2 * PATHS:
        raise SystemExit(f"error: it takes {TOGETHER} sentences of about 15 tokens, and {2 * PATHS} short ones.")
    jobs = tqdm(writing_jobs(space, usual[:TOGETHER]).items())
    found = {name: beside_stock(stock, calls, repeats) for name, calls in jobs}
    paths = [lambda row=row: space.interpolate(*short[2 * row : 2 * row + 2]) for row in range(PATHS)]
    found["gradual path/one"] = beside_stock(stock, paths, repeats, is_path=True)
    return found | {"embed/many": embedding(space, texts[:EMBEDDED], repeats)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="sentences, one a line")
    parser.add_argument("--model", default="general-english")
    parser.add_argument("--device")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--repeats", type=int, default=3, help="timed turns (default: 3)")
    args = parser.parse_args()
    texts = [line for path in args.files for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    random.Random(0).shuffle(texts)
    space = LatentSpace.from_pretrained(args.model, device=args.device, dtype=args.dtype)
    space.quiet = True
    machine = describe_machine() | (
        {"device": torch.cuda.get_device_name()} if space.model.device.type == "cuda" else {}
    )
    settings = {"machine": machine, "model": Path(args.model).name, "dtype": args.dtype}
    print(json.dumps(settings | {"jobs": measure(space, texts, args.repeats)}, indent=1))


if __name__ == "__main__":
    main()
