"""Whether the encoder keeps up with the decoder (He et al. 2019; Zhu et al. 2020)."""

from collections.abc import Iterable
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from ..models.sentences import as_sentences
from ..space import LatentSpace

MAX_SENTENCES = 5000
_GRID = torch.linspace(-10, 10, 201)


def plot_posterior_means(model: Any, processor: Any, sentences: Iterable[str]) -> Figure:
    """Each sentence's true posterior mean against the encoder's, for a model whose latent has one dimension.

    A collapsed model's points gather at the origin, and a well-fitted one's lie on the diagonal.
    """
    texts, space = as_sentences(sentences), LatentSpace(model, processor, batch_size=512, quiet=True)
    if space.latent_size != 1:
        raise ValueError(f"The true posterior is summed on a grid, which needs latent_size 1; got {space.latent_size}.")
    if not 0 < len(texts) <= MAX_SENTENCES:
        raise ValueError(f"Pass from 1 to {MAX_SENTENCES:,} sentences; got {len(texts):,}.")
    true, inferred = true_means(space, texts), space.encode(texts)[:, 0]
    reach = max(3.0, 1.05 * torch.cat([true, inferred]).abs().max().item())
    figure = Figure(figsize=(4.5, 4.5), layout="constrained")
    axis = figure.subplots()
    axis.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1)
    axis.scatter(true, inferred, s=8, alpha=0.6)
    axis.set(xlabel="mean of the true posterior p(z|x)", ylabel="mean of the encoder's q(z|x)", aspect="equal")
    axis.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axis.grid(alpha=0.3)
    return figure


def true_means(space: LatentSpace, sentences: list[str]) -> Tensor:
    """The mean of p(z|x) ∝ p(z) p(x|z)."""
    scores = torch.stack([space.score(text, _GRID[:, None]) for text in sentences])
    return (scores + space.model.log_prior(_GRID[:, None]).detach()).softmax(1) @ _GRID
