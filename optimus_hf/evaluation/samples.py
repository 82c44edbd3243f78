"""`evaluate_samples`: the quality of sentences drawn from a prior."""

import os
from collections.abc import Iterable
from typing import Any

import torch

from ..checks import check_integer
from ..models.base import choose_prior
from ..models.sentences import as_sentences
from ..space import MAX_SAMPLES, LatentSpace
from .diversity import copied, distinct_ngrams, self_bleu
from .estimates import mean_of
from .fluency import DEFAULT_CRITIC, Critic
from .reverse_perplexity import reverse_perplexity

MIN_SAMPLES = 20
_SELF_BLEU_SAMPLES = 500  # as in Optimus; self-BLEU grows with the number of references
_FLUENCY_SAMPLES = 1000


def evaluate_samples(
    model: Any,
    processor: Any,
    sentences: Iterable[str],
    train_sentences: Iterable[str],
    *,
    n: int = 2000,
    prior: str | None = None,
    critic: str | os.PathLike[str] = DEFAULT_CRITIC,
    batch_size: int = 64,
    seed: int = 0,
) -> dict[str, Any]:
    """Variety, novelty and fluency of `n` greedy samples. Compare metrics only at the same `n`, text and critic.

    Args:
        model, processor: a text VAE and its processor.
        sentences: held-out text, for reverse perplexity.
        train_sentences: the training text, for the share of samples copied from it.
        n: how many samples.
        prior: `"fitted"` or `"standard"`. The default is the fitted one, if the model has it.
        critic: the pretrained language model that gives forward perplexity.
        batch_size, seed: as in `evaluate_vae`.
    """
    check_integer("n", n, MIN_SAMPLES, MAX_SAMPLES)
    real, training = as_sentences(sentences), as_sentences(train_sentences)
    if not real or not training:
        raise ValueError("Sample quality needs at least one held-out sentence and one training sentence.")
    space = LatentSpace(model, processor, batch_size)
    prior = choose_prior(model, prior)
    judge = Critic(critic, model.device)
    samples = space.sample(n, seed=seed, prior=prior)
    return {
        "prior": prior,
        "prior_samples": n,
        "critic": os.fspath(critic),
        "distinct_sentences": len(set(samples)) / n,
        **{f"distinct_{order}": distinct_ngrams(samples, order) for order in (1, 2, 3)},
        "self_bleu": self_bleu(samples[:_SELF_BLEU_SAMPLES]),
        **mean_of("copied_from_training", torch.tensor(copied(samples, training))),
        **judge.perplexity("forward_perplexity", samples[:_FLUENCY_SAMPLES]),
        **reverse_perplexity(samples, real, model.device, seed),
    }
