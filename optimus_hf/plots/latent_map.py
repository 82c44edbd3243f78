"""Two-dimensional maps of latents and features."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..checks import check_choice, check_seed
from ..latent.vectors import as_tensor

METHODS = ("tsne", "pca")
MAX_POINTS = 20_000
_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # C7 is the grey that the other labels share
_LABEL_WIDTH = 30


def plot_latent_map(latents: Any, labels: Iterable[Any] | None = None, method: str = "tsne", seed: int = 0) -> Figure:
    """`latents` (`[n, latent]`) projected by `"tsne"` or `"pca"`. The nine commonest labels get a colour each."""
    check_choice("method", method, METHODS)
    return _maps({None: latents}, labels, method, seed, (7.5, 6))


def plot_feature_maps(features: Mapping[str, Any], labels: Iterable[Any], seed: int = 0) -> Figure:
    """t-SNE maps of the same sentences side by side, one for each entry of `features`: a title and `[n, hidden]`."""
    if not isinstance(features, Mapping) or not features:
        raise ValueError("features must be a dict from each map's title to its vectors, with at least one entry.")
    return _maps(features, labels, "tsne", seed, (1 + 4 * len(features), 4))


def _maps(
    panels: Mapping[Any, Any], labels: Iterable[Any] | None, method: str, seed: int, inches: tuple[float, float]
) -> Figure:
    check_seed(seed)
    sets = [mappable(vectors) for vectors in panels.values()]
    names = [None] * len(sets[0]) if labels is None else [_name_of(label) for label in labels]
    for vectors in sets:
        if len(names) != len(vectors):
            raise ValueError(f"Got {len(names)} labels for {len(vectors)} latents. Pass one each.")

    figure = Figure(figsize=inches, layout="constrained")
    coloured = sorted((name for name, _ in Counter(filter(None, names)).most_common(len(_COLOURS))), key=_natural)
    colour_of: dict[str | None, str] = dict(zip(coloured, _COLOURS, strict=False))
    order = np.random.default_rng(seed).permutation(len(names))  # so that no label is always drawn on top
    colours = [colour_of.get(names[row], "C7" if coloured else "C0") for row in order]
    size = min(30, max(4, 12_000 / len(names)))
    for axis, title, vectors in zip(figure.subplots(1, len(sets), squeeze=False)[0], panels, sets, strict=True):
        points, axis_names = project(vectors, method, seed)
        axis.scatter(points[order, 0], points[order, 1], c=colours, s=size, alpha=0.8, linewidths=0)
        axis.set(xlabel=axis_names[0], ylabel=axis_names[1])
        axis.set_title(f"{len(points):,} sentences" if title is None else str(title), parse_math=False)
        if method == "tsne":  # its distances have no unit
            axis.set(xticks=[], yticks=[])
    if coloured:
        _add_legend(figure, [*colour_of.items(), *([("other or none", "C7")] if "C7" in colours else [])])
    return figure


def mappable(latents: Any) -> np.ndarray:
    vectors = as_tensor(latents, "latents").detach().cpu().float().numpy()
    if vectors.ndim != 2 or not 3 <= len(vectors) <= MAX_POINTS or vectors.shape[1] < 2:
        raise ValueError(
            f"A map needs 3 to {MAX_POINTS:,} latents of two or more dimensions; got shape {list(vectors.shape)}."
        )
    if (vectors == vectors[0]).all():
        raise ValueError("All the latents are the same, so there is nothing to map. Pass different sentences.")
    return vectors


def _name_of(label: Any) -> str | None:
    return None if label is None else str(label.item() if hasattr(label, "item") else label)


def _natural(name: str) -> list[tuple[int, str]]:
    """A key that puts "2" before "10"."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]


def project(vectors: np.ndarray, method: str, seed: int) -> tuple[np.ndarray, list[str]]:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if method == "tsne":
        tsne = TSNE(perplexity=min(30, max(1, (len(vectors) - 1) / 3)), random_state=seed)
        return tsne.fit_transform(vectors), ["t-SNE 1", "t-SNE 2"]
    pca = PCA(2, random_state=seed)
    points = pca.fit_transform(vectors)
    return points, [
        f"component {n} ({share:.0%} of variance)" for n, share in enumerate(pca.explained_variance_ratio_, 1)
    ]


def _add_legend(figure: Figure, entries: list[tuple[Any, str]]) -> None:
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries]
    legend = figure.legend(handles, ["label"] * len(handles), loc="outside right upper")
    # Labels are set afterwards, as plain text: matplotlib hides one that starts with "_", and reads "$" as maths.
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        shown = name if len(name) <= 3 * _LABEL_WIDTH else f"{name[: 2 * _LABEL_WIDTH]}…{name[-_LABEL_WIDTH + 1 :]}"
        text.set(text=textwrap.fill(shown, _LABEL_WIDTH), parse_math=False)
