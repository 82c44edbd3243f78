"""The terms that fuse the latents of contexts, responses and styled sentences into one space.

Distances are root-mean-square differences, so they do not grow with the latent size.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_TINY = 1e-12  # the root has no slope at 0, where equal latents would put it
# Without a KL term, nothing else stops a model whose means are not normalised from scaling them up for ever.
_MAX_SPREAD = 1.0
_SHARPNESS = 15.0  # turns a cosine into a logit


def space_fusion(contexts: Tensor, responses: Tensor) -> Tensor:
    """Pulls each context to its response, and pushes each latent from the nearest other of its kind."""
    pull = _distance(contexts, responses).mean()
    if len(contexts) == 1:
        return pull
    spreads = [_to_the_others(latents).amin(1).mean() for latents in (contexts, responses)]
    return pull - 2 * _least(spreads)


def style_fusion(contexts: Tensor, responses: Tensor, styled: Tensor) -> Tensor:
    """As `space_fusion`, with a pull towards the styled sentences too, and soft nearest neighbours."""
    pull = (_distance(contexts, responses).mean() + _softly_nearest(_distance(contexts[:, None], styled))) / 2
    if len(contexts) == 1:
        return pull
    return pull - _least([_softly_nearest(_to_the_others(latents)) for latents in (contexts, responses, styled)])


def affinity(contexts: Tensor, responses: Tensor) -> Tensor:
    """How well each response suits the context that it is broadcast with, as a logit."""
    return _SHARPNESS * F.cosine_similarity(contexts, responses, dim=-1)


def matching_loss(contexts: Tensor, responses: Tensor) -> Tensor:
    """The nats that it takes to tell each context's response from the others of the batch (InfoNCE)."""
    return -affinity(contexts[:, None], responses).log_softmax(1).diagonal().mean()


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return ((a - b).square().mean(-1) + _TINY).sqrt()


def _to_the_others(latents: Tensor) -> Tensor:
    """`[n, n - 1]`. A point that counted as its own neighbour would make every spread 0."""
    others = ~torch.eye(len(latents), dtype=torch.bool, device=latents.device)
    return _distance(latents[:, None], latents)[others].view(len(latents), -1)


def _softly_nearest(distances: Tensor) -> Tensor:
    """The harmonic mean of each row, averaged."""
    return distances.reciprocal().mean(1).reciprocal().mean()


def _least(spreads: list[Tensor]) -> Tensor:
    return torch.stack(spreads).amin().clamp(max=_MAX_SPREAD)
