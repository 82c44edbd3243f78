"""A map of a few sentences, each written beside its point."""

from matplotlib.figure import Figure
from torch import Tensor

from .latent_map import mappable, project

_WIDTH = 45  # characters


def plot_sentences(latents: Tensor, sentences: list[str]) -> Figure:
    points, axis_names = project(mappable(latents), "pca", seed=0)
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axis = figure.subplots()
    axis.scatter(points[:, 0], points[:, 1])
    middle = (points[:, 0].min() + points[:, 0].max()) / 2
    for point, sentence in zip(points, sentences, strict=True):
        side = -1 if point[0] > middle else 1  # towards the middle, so that no label leaves the frame
        axis.annotate(
            sentence if len(sentence) <= _WIDTH else f"{sentence[: _WIDTH - 1]}…",
            point,
            xytext=(6 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=9,
            parse_math=False,
        )
    axis.set(xlabel=axis_names[0], ylabel=axis_names[1])
    return figure
