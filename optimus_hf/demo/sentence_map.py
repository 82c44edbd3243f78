"""Where the map puts each sentence."""

from typing import TypedDict

import numpy as np
from torch import Tensor

from ..plots.latent_map import mappable, project

GAP = 0.105  # between points, as a share of the map's side: a marker's width on a phone
_NEIGHBOURS = 2


class Point(TypedDict):
    sentence: str
    x: float  # 0 to 1, as is y
    y: float
    nearest: list[int]  # rows, the nearest first
    cosines: list[float]


def points_of(vectors: Tensor, sentences: list[str]) -> list[Point]:
    """Places are the two principal components of the unit `vectors`. Neighbours are found in all their dimensions."""
    places, _ = project(mappable(vectors), "pca", seed=0)
    places -= (places.min(0) + places.max(0)) / 2
    places = _spread(places / np.ptp(places, axis=0).max() + 0.5)
    cosines, nearest = (vectors @ vectors.T).fill_diagonal_(-2).topk(_NEIGHBOURS)
    return [
        Point(sentence=sentence, x=x, y=y, nearest=rows, cosines=values)
        for sentence, (x, y), rows, values in zip(
            sentences, places.tolist(), nearest.tolist(), cosines.tolist(), strict=True
        )
    ]


def _spread(places: np.ndarray) -> np.ndarray:
    """Pushes apart the points that would cover each other, within the unit square."""
    generator = np.random.default_rng(0)
    for _ in range(1000):
        places = (places + generator.normal(0, 1e-4, places.shape)).clip(0, 1)  # the noise parts equal points
        apart = places[:, None] - places
        distances = np.linalg.norm(apart, axis=-1, keepdims=True) + np.eye(len(places))[..., None]
        if distances.min() >= GAP:
            break
        places = places + (apart / distances.clip(1e-9) * (1.05 * GAP - distances).clip(0) / 2).sum(1)
    return places.clip(0, 1)
