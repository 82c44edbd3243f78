"""Spearman's correlation between cosines and people's scores on STS-B's development set."""

import csv
from pathlib import Path
from typing import Any

import torch
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer

from optimus_hf import LatentSpace

PEER = "sentence-transformers/all-MiniLM-L6-v2"


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    with (data / "glue/stsb" / ("train.tsv" if half == "tuning" else "dev.tsv")).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    ways = {
        "embed": space.embed,
        "the learned part": lambda texts: space.posterior(texts).learned.mean,
        PEER: SentenceTransformer(PEER, device="cpu").encode,
    }
    found = {}
    for name, embed in ways.items():
        sides = (torch.as_tensor(embed([row[side] for row in rows])) for side in ("sentence1", "sentence2"))
        found[name] = spearmanr(torch.cosine_similarity(*sides), [float(row["label"]) for row in rows]).statistic
    return {"pairs": len(rows), "spearman": found}
