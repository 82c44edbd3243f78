"""`LatentSpace.vary`: neighbours of a sentence that differ from it and from each other."""

from collections import defaultdict
from typing import Any

from torch import Tensor

from ..latent.seeding import child_seed, row_seeds
from ..models.inputs import Inputs
from .runner import Runner

_STRENGTHS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7)


def neighbours(
    run: Runner, source: Inputs, latent: Tensor, n: int, seed: int, strength: float | None, options: dict[str, Any]
) -> list[str]:
    """Each row tries the strengths in turn, until it differs from the rows before it. A larger `n` only adds rows."""
    strengths = _STRENGTHS if strength is None else (strength,)
    own = {*source.texts, *run.quietly().decode_near(source, latent)} if strength is None else set()
    tried: list[list[list[str]]] = [[] for _ in range(n)]  # by row and strength, its `num_return_sequences` strings
    while True:
        seen, found, waiting = set(own), [], defaultdict(list)
        for row, attempts in enumerate(tried):
            texts = next((texts for texts in attempts if texts[0] not in seen), None)
            if texts is None and len(attempts) < len(strengths):
                waiting[len(attempts)].append(row)
            else:
                found += texts or attempts[-1]
                seen.update(texts or ())
        if not waiting:
            return found
        for attempt, rows in waiting.items():
            ours, count = child_seed(seed, attempt), rows[-1] + 1
            moves = strengths[attempt] * run.blank(run.draw(ours, count)[rows] - latent)
            seeds = row_seeds(ours, count)
            drawn = run.decode_near(source, latent + moves, _seeds=[seeds[row] for row in rows], **options)
            each = len(drawn) // len(rows)
            for place, row in enumerate(rows):
                tried[row].append(drawn[place * each : (place + 1) * each])
