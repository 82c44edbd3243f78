"""`LatentSpace.vary`: candidates that say a sentence in other words, and the choice among them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from ..latent.seeding import child_seed, row_seeds
from ..models.inputs import Inputs
from ..models.sentences import tidy
from .fidelity import FEWEST_CHANGES, changed_words, keeps_facts
from .judge import KeptJudge
from .refinement import encode
from .rewording import can_reword, rewordings
from .runner import Runner

_STRENGTHS = (0.3, 0.4, 0.5, 0.6)  # of the neighbours that are tried for each variation
_ALIKE = 0.8  # the least cosine between the embeddings of a sentence and its variation


def variations(
    run: Runner,
    judge: KeptJudge,
    inputs: Inputs,
    n: int,
    seed: int,
    strength: float | None,
    budget: int,
    options: dict[str, Any],
) -> list[list[str]]:
    """Up to `n` for each sentence. They depend on no other sentence."""
    if strength != 0 and can_reword(run.model):
        return _chosen(run, inputs, rewordings(run, judge.or_own(run.model), inputs.texts, seed, strength), n)
    latents, sources = encode(run, inputs, budget), [inputs.take([row]) for row in range(len(inputs))]
    strengths = torch.tensor([*_STRENGTHS] * n if strength is None else [strength] * n)
    drawn = run.draw(child_seed(seed, 0), len(strengths))
    options = options | {"_seeds": row_seeds(seed, len(strengths))}
    writer = run if strength is not None else run.quietly()
    near = [
        writer.decode_near(source, latent + strengths[:, None] * run.blank(drawn - latent), **options)
        for source, latent in zip(sources, latents, strict=True)
    ]
    return near if strength is not None else _chosen(run, inputs, near, n)


def _chosen(run: Runner, inputs: Inputs, candidates: list[list[str]], n: int) -> list[list[str]]:
    """Each sentence's first `n` that pass. Only as many are embedded as could still be needed."""
    waiting = [_plausible(run, source, texts) for source, texts in zip(inputs.texts, candidates, strict=True)]
    if inputs.conditions:  # a CVAE's words have no meaning for it
        return [texts[:n] for texts in waiting]
    sources, found = run.embed(inputs), [list[str]() for _ in waiting]
    while tried := [(row, texts.pop(0)) for row, texts in enumerate(waiting) for _ in texts[: n - len(found[row])]]:
        for (row, text), vector in zip(tried, run.quietly().embed(Inputs([text for _, text in tried])), strict=True):
            found[row] += [text] * bool(vector @ sources[row] >= _ALIKE)
    return found


def _plausible(run: Runner, source: str, candidates: list[str]) -> list[str]:
    candidates = list(dict.fromkeys(candidates))
    readable = dict.fromkeys(tidy(candidates[place]) for place in run.processor._readable(candidates))
    fewest = min(FEWEST_CHANGES, len(source.split()))
    return [text for text in readable if changed_words(source, text) >= fewest and keeps_facts(source, text)]


def shortfall(found: Iterable[list[str]], n: int) -> str:
    """A notice of the texts that have fewer than `n` variations. It is empty if none has."""
    counts = Counter(map(len, found))
    if not (short := counts.total() - counts[n]):
        return ""
    several = f"For {short:,} of {counts.total():,} texts, fewer than {n:,}"
    which = f"Only {min(counts):,} of the {n:,}" if counts.total() == 1 else several
    return f"{which} variations were found that keep the meaning."
