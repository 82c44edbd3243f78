"""Sentences from their vectors alone: with the wording, and with it blank."""

from pathlib import Path
from statistics import fmean
from typing import Any

from sacrebleu import corpus_bleu

from optimus_hf import LatentSpace

from .texts import everyday, prose

EACH, TUNING = 200, 600


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    exact = {
        name: fmean(map(str.__eq__, space.decode(space.encode(texts).half().numpy()), texts))
        for name, texts in prose(data, half, EACH).items()
    }
    blank = {}
    for name, texts in everyday(data, half).items():
        texts = texts[:: max(1, len(texts) // TUNING)] if half == "tuning" else texts
        latents = space.encode(texts)
        latents[:, space.model.config.learned_size :] = 0
        written = space.decode(latents)
        blank[name] = {
            "sentences": len(texts),
            "bleu": corpus_bleu(written, [texts]).score,
            "exact": fmean(map(str.__eq__, written, texts)),
        }
    return {"each": EACH, "exact": exact, "blank": blank}
