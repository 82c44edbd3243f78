"""Sets of 100 samples, each beside as many real sentences, half from SNLI and half from Common Voice."""

import gzip
import random
from pathlib import Path
from statistics import fmean
from typing import Any

from optimus_hf import LatentSpace
from optimus_hf.evaluation.diversity import copied, self_bleu
from optimus_hf.evaluation.fluency import Critic

from ..faithful.learned_part import JUDGE
from .texts import everyday, show

SAMPLES, SETS, READ = 100, 5, 30


def training_text(data: Path) -> list[str]:
    """More than the model read."""
    files = [
        path.read_bytes() for name in ("snli", "common_voice", "wikipedia") for path in data.glob(f"{name}/train*")
    ]
    files += [gzip.decompress(path.read_bytes()) for path in data.glob("prose/broad/*.gz")]
    return [line for content in files for line in content.decode().splitlines()]


def figures(sets: list[list[str]], judge: Critic) -> dict[str, Any]:
    texts = [text for some in sets for text in some]
    return {
        "distinct": min(len(set(some)) for some in sets),
        "words": fmean(len(text.split()) for text in texts),
        "self_bleu": fmean(map(self_bleu, sets)),
        **judge.perplexity("perplexity", texts),
    }


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    seeds = range(SETS) if half == "final" else range(SETS, 2 * SETS)
    judge, sources = Critic(JUDGE, space.model.device), everyday(data, half).values()
    real = [[text for lines in sources for text in random.Random(seed).sample(lines, SAMPLES // 2)] for seed in seeds]
    drawn = [space.sample(SAMPLES, seed=seed) for seed in seeds]
    show("Samples", ([text] for text in drawn[0][:READ]))
    share = fmean(copied([text for some in drawn for text in some], training_text(data)))
    return {"sets": SETS, "samples": figures(drawn, judge) | {"copied": share}, "real": figures(real, judge)}
