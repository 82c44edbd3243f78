"""`fit_prior`."""

import random
from collections.abc import Iterable
from typing import Any

from ..checks import check_integer, check_seed
from ..latent.priors import MixturePrior
from ..models.base import as_trained, set_prior
from ..space import LatentSpace

MAX_PRIOR_SENTENCES = 10_000


def fit_prior(
    model: Any, processor: Any, sentences: Iterable[str], *, components: int = 10, seed: int = 0, condition: Any = None
) -> None:
    """Fit a Gaussian mixture to the latents of `sentences`, and make it the prior that `model` samples from.

    `VAETrainer` does this when training ends. Call it for a model that was converted or trained another way, then
    `save_pretrained` keeps the prior. It uses 10,000 of the sentences at most, and fewer components for few sentences.
    For a CVAE, `condition` names the form of all the words, or of each.
    """
    check_integer("components", components)
    check_seed(seed)
    run = LatentSpace(model, processor)._run
    inputs = run.inputs(sentences, condition)
    if not inputs:
        raise ValueError("There are no sentences to fit a prior to. Pass at least one.")
    if len(inputs) > MAX_PRIOR_SENTENCES:
        inputs = inputs.take(random.Random(seed).sample(range(len(inputs)), MAX_PRIOR_SENTENCES))
    posterior = as_trained(run.posterior(inputs).learned, model.config)
    set_prior(model, MixturePrior.fit(model.config, posterior, components, seed))
