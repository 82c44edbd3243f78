"""`evaluate_latent_space`: whether the space is smooth, and whether arithmetic works in it."""

import os
import random
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from ..checks import check_integer, check_seed
from ..data.grammar import all_factors
from ..models.inputs import Inputs
from ..models.sentences import as_sentences
from ..space import LatentSpace
from .diversity import words_of
from .estimates import Figures, mean_of, perplexity_of, perplexity_ratio
from .fluency import DEFAULT_CRITIC, Critic

FACTORS = ("subject", "number", "tense", "place")
MAX_TRIALS = 10_000


def evaluate_latent_space(
    model: Any,
    processor: Any,
    sentences: Iterable[str],
    *,
    trials: int = 200,
    critic: str | os.PathLike[str] = DEFAULT_CRITIC,
    batch_size: int = 64,
    seed: int = 0,
) -> dict[str, Any]:
    """The fluency of interpolation midpoints beside their endpoints', and analogy accuracy on the built-in grammar.

    Args:
        model, processor: a text VAE and its processor.
        sentences: held-out text to interpolate between.
        trials: how many random pairs, and how many analogies, shared among subject, number, tense and place.
        critic: the pretrained language model that judges fluency.
        batch_size, seed: as in `evaluate_vae`.
    """
    check_integer("trials", trials, len(FACTORS), MAX_TRIALS)
    check_seed(seed)
    texts = list(dict.fromkeys(as_sentences(sentences)))
    if len(texts) < 2:
        raise ValueError(f"Interpolation needs two or more different sentences; got {len(texts)}.")
    processor.count_tokens(texts, check=True)
    space, judge = LatentSpace(model, processor, batch_size), Critic(critic, model.device)
    return {
        "trials": trials,
        "critic": os.fspath(critic),
        **_smoothness(space, texts, judge, trials, random.Random(seed)),
        **_analogies(space, trials, random.Random(seed)),
    }


def analogy_case(factor: str, generator: random.Random) -> tuple[str, str, str, str]:
    """a, b, c and the answer. b is a with `factor` changed; c shares that factor with a, but not its action."""
    everything = all_factors()
    a = generator.choice(everything)
    change = {factor: generator.choice(sorted({getattr(each, factor) for each in everything} - {getattr(a, factor)}))}
    c = replace(
        generator.choice([each for each in everything if each.action != a.action]), **{factor: getattr(a, factor)}
    )
    return a.text, replace(a, **change).text, c.text, replace(c, **change).text


def _learned(space: LatentSpace, texts: list[str]) -> torch.Tensor:
    """Latents with a blank wording: the probes judge the space that the VAE learned."""
    return space._run.blank(space.posterior(texts).mean)


def _smoothness(space: LatentSpace, texts: list[str], judge: Critic, trials: int, generator: random.Random) -> Figures:
    sources = [text for _ in range(trials) for text in generator.sample(texts, 2)]
    latents = _learned(space, sources)
    ends = space._run.decode_near(Inputs(sources), latents)
    midpoints = space.decode(latents.view(trials, 2, -1).mean(1))
    is_new = [
        midpoint not in (*sources[2 * pair : 2 * pair + 2], *ends[2 * pair : 2 * pair + 2])
        for pair, midpoint in enumerate(midpoints)
    ]
    end_nats, end_tokens = (values.view(trials, 2).sum(1) for values in judge.losses(ends))
    at_midpoints = judge.losses(midpoints)
    return {
        **perplexity_of("endpoint_perplexity", end_nats, end_tokens),
        **perplexity_of("midpoint_perplexity", *at_midpoints),
        **perplexity_ratio("midpoint_perplexity_ratio", at_midpoints, (end_nats, end_tokens)),
        **mean_of("new_midpoints", torch.tensor(is_new)),
    }


def _analogies(space: LatentSpace, trials: int, generator: random.Random) -> Figures:
    cases = [analogy_case(FACTORS[trial % len(FACTORS)], generator) for trial in range(trials)]
    a, b, c, answers = (list(column) for column in zip(*cases, strict=True))

    def matches(found: list[str]) -> torch.Tensor:
        return torch.tensor([words_of(ours) == words_of(right) for ours, right in zip(found, answers, strict=True)])

    correct = matches(space.decode(_learned(space, b) - _learned(space, a) + _learned(space, c)))
    figures = mean_of("analogy_accuracy", correct)
    for start, factor in enumerate(FACTORS):
        figures |= mean_of(f"analogy_accuracy_{factor}", correct[start :: len(FACTORS)])
    return figures | mean_of("analogy_answers_reconstructed", matches(space.decode(_learned(space, answers))))
