"""What a text VAE returns when it scores sentences."""

from dataclasses import dataclass

from torch import Tensor
from transformers.utils import ModelOutput


@dataclass
class VAEOutput(ModelOutput):
    """
    Attributes:
        loss: a scalar, the mean over sentences. In training mode it is the configured objective (β, KL threshold,
            length weighting, the editor's loss). In evaluation mode it is `nll + kl`.
        nll: `[batch]`, −log p(sentence | z) in nats.
        kl: `[batch]`, KL(q(z|x) ‖ N(0, I)) in nats, before any threshold. `None` if the encoder had no input, or
            the model is deterministic.
        contrastive: `[batch]`, the contrastive term before its weight. `None` outside training, or without one.
        editing: `[batch]`, the editor's −log p(sentence | draft), summed over a sentence's drafts. `None` outside
            training, or without a wording.
        hidden_states, attentions: the decoder's, if asked for. It does not read the last token.
    """

    loss: Tensor | None = None
    nll: Tensor | None = None
    kl: Tensor | None = None
    contrastive: Tensor | None = None
    editing: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
