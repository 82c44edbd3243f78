"""The share of three variations a sentence that are usable. One that is missing is not."""

import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from sentence_transformers import SentenceTransformer

from optimus_hf import LatentSpace

from .texts import prose, show

EACH, ASKED, READ = 40, 3, 4  # sentences of a source, variations of a sentence, and sentences of a source to read
JUDGE, ALIKE = "sentence-transformers/all-mpnet-base-v2", 0.8


def differs_enough(source: str, variation: str) -> bool:
    """Two words or more, with the same numbers."""
    before, after = (Counter(re.findall(r"[\w']+", text.lower())) for text in (source, variation))
    numbers = [sorted(re.findall(r"\d+", text)) for text in (source, variation)]
    return max((before - after).total(), (after - before).total()) >= 2 and numbers[0] == numbers[1]


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    judge, sources = SentenceTransformer(JUDGE, device="cpu"), {}
    for name, texts in prose(data, half, EACH).items():
        found = space.vary(texts, ASKED, seed=0)
        show(name, ([text, *some] for text, some in zip(texts[:READ], found, strict=False)))
        pairs = [(text, each) for text, some in zip(texts, found, strict=True) for each in some]
        distinct = sorted({text for pair in pairs for text in pair})
        vectors = dict(zip(distinct, judge.encode(distinct, normalize_embeddings=True), strict=True))
        usable = sum(vectors[a] @ vectors[b] >= ALIKE and differs_enough(a, b) for a, b in pairs)
        sources[name] = {"given": len(pairs) / (ASKED * len(texts)), "usable": int(usable) / (ASKED * len(texts))}
    whole = {key: fmean(each[key] for each in sources.values()) for key in ("given", "usable")}
    return {"each": EACH, "judge": JUDGE, "sources": sources | {"all": whole}}
