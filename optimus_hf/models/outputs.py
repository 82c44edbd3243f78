"""What a text VAE returns when it scores sentences."""

from dataclasses import dataclass

from torch import Tensor
from transformers.utils import ModelOutput

from ..latent.posterior import Posterior


@dataclass
class VAEOutput(ModelOutput):
    """
    Attributes:
        loss: a scalar, the mean over sentences. In training mode it is the configured objective (β, KL threshold,
            length weighting, the editor's loss). In evaluation mode it is `nll + kl`.
        nll: `[batch]`, −log p(sentence | z) in nats.
        kl: `[batch]`, KL(q(z|x) ‖ p(z)) in nats, before any threshold. `None` if the encoder had no input, or
            the model is deterministic.
        contrastive: `[batch]`, the entry of `penalties` with that name, before its weight.
        editing: `[batch]`, the editor's −log p(sentence | draft), summed over a sentence's drafts. `None` outside
            training, or without a wording.
        penalties: each regulariser's `[batch]` term by its `log_name`, in training.
        posterior: q(z|x), if the encoder had input. A wording in it is blank.
        latents: `[batch, latent]`, what the decoder read.
        hidden_states, attentions: the decoder's, if asked for. It does not read the last token.
    """

    loss: Tensor | None = None
    nll: Tensor | None = None
    kl: Tensor | None = None
    contrastive: Tensor | None = None
    editing: Tensor | None = None
    penalties: dict[str, Tensor] | None = None
    posterior: Posterior | None = None
    latents: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
