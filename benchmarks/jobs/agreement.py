"""Whether the default decoding writes what plain decoding does: token by token, with none of the tuning for a CPU."""

import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

from optimus_hf import LatentSpace

from .texts import everyday

EACH = 500


def measure(space: LatentSpace, data: Path, half: str) -> dict[str, Any]:
    texts = [text for some in everyday(data, half).values() for text in some[:: max(1, len(some) // EACH)][:EACH]]
    latents, same = space.encode(texts), {}
    for name, vectors in {"kept": latents, "blank": space._run.blank(latents)}.items():
        with patch.dict(os.environ, OPTIMUS_HF_CPU_TUNING="0"):
            plain = space.decode(vectors, repetition_penalty=1.0)  # it changes no score, but rules out the reading
        same[name] = sum(map(str.__eq__, space.decode(vectors), plain))
    return {"sentences": len(texts), "same": same}
