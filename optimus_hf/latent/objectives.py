"""The training objective."""

from torch import Tensor


def vae_loss(nll: Tensor, kl: Tensor, beta: float, kl_threshold: float = 0.0, lengths: Tensor | None = None) -> Tensor:
    """The batch mean of `nll + beta * KL`, in nats per sentence (Li et al. 2020).

    Args:
        nll: `[batch]`, summed over tokens.
        kl: `[batch, latent]`.
        beta: the weight of the KL term.
        kl_threshold: a dimension whose KL is at most this costs nothing. This is the mask of the original code.
            The paper's hinge, max(threshold, KL), has the same gradient.
        lengths: `[batch]`. If given, `nll` is divided by it and KL is not, as in the original's length-weighted loss.
    """
    if lengths is not None:
        nll = nll / lengths
    if kl_threshold > 0:
        kl = kl * (kl > kl_threshold)
    return (nll + beta * kl.sum(-1)).mean()
