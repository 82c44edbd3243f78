"""Whether the decoder uses the latent. KL and active units cannot tell: a norm or free bits keep both up."""

from typing import Any

import torch
from torch import Tensor

from ..latent.posterior import Posterior
from ..models.base import as_trained
from ..models.inputs import Inputs
from ..space.runner import Runner
from .diversity import words_of
from .likelihood import score_draws

# In nats per sentence. A decoder that ignores z gains 0, and a well-fitted VAE gains at least its mutual information.
MIN_GAIN = 1.0


@torch.no_grad()
def latent_gains(run: Runner, inputs: Inputs, posterior: Posterior, generator: torch.Generator) -> Tensor:
    """log p(x | its own z) − log p(x | another sentence's z), `[sentences]`.

    Both latents get the same noise, so that it cancels. The sentences must come in random order: each is compared
    with the one before it, or with the prior where that one has the same words.
    """
    trained, start = as_trained(posterior, run.model.config), generator.get_state()
    own_latents = trained.sample(generator)
    others = trained.map(lambda values: values.roll(1, 0)).sample(torch.Generator().set_state(start))
    unrelated = run.model.standard_prior.sample(len(inputs), torch.Generator().set_state(start))
    words = [words_of(text) for text in inputs.texts]
    repeats = torch.tensor([own == words[row - 1] for row, own in enumerate(words)])
    own, other = score_draws(run, inputs, torch.stack([own_latents, unrelated.where(repeats[:, None], others)]))
    return own - other


def describe_collapse(gain: float, kl: float, active_units: int, config: Any) -> str:
    """The warning: what was measured, and what to change."""
    finding = (
        f"Posterior collapse: the decoder ignores the latent. A sentence's own z explains it only {gain:.2f} nats "
        f"better than another sentence's z does, where a working model gains {MIN_GAIN:g} or more."
    )
    remedies = ["train for longer", "raise new_weights_learning_rate" if config.sub_configs else "raise learning_rate"]
    if config.deterministic:
        return f"{finding} What to change: {'; '.join(remedies)}; lower ceae_noise."
    finding += f" KL is {kl:.3g} nats, with {active_units} of {config.learned_size} units active."
    if getattr(config, "word_dropout", None) == 0:
        remedies.insert(0, "set word_dropout (try 0.4) or bn_gamma (try 0.6)")
    if kl >= MIN_GAIN:
        finding += " That KL is no sign of health: a normalised mean, a KL threshold or a beta of 0 keeps it up."
        if not active_units:
            remedies.insert(0, "check that the encoder's tokenizer knows this language, as all sentences get one z")
    elif config.beta > 0 and not config.kl_threshold:
        remedies.insert(0, "set kl_threshold (try 0.5)")
    if config.beta > 0:
        at_zero = "spend more of the run at beta 0 (beta_zero_ratio, under a rising beta_schedule)"
        remedies[:0] = [f"lower beta_max (beta is {config.beta:.3g})", at_zero]
    return f"{finding} What to change: {'; '.join(remedies)}."
