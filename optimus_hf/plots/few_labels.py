"""Accuracy against the number of labelled examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def plot_few_label_curves(curves: Mapping[str, Mapping[Any, Sequence[float]]]) -> Figure:
    """Mean accuracy against labels per class, in a band of one standard deviation over the trials.

    `curves` maps each line's name to a result of `few_label_curve`, which may have been through JSON.
    """
    try:
        lines = [
            np.array(sorted((int(size), np.mean(trials), np.std(trials)) for size, trials in curve.items())).T
            for curve in curves.values()
        ]
    except (AttributeError, TypeError, ValueError):
        lines = []
    if not lines or not all(line.size for line in lines):
        raise ValueError("curves must be a dict from each line's name to a result of few_label_curve.")
    figure = Figure(figsize=(7, 4), layout="constrained")
    axis = figure.subplots(subplot_kw={"xscale": "log"})
    for sizes, means, deviations in lines:
        (line,) = axis.plot(sizes, means, "o-", markersize=4)
        axis.fill_between(sizes, means - deviations, means + deviations, color=line.get_color(), alpha=0.15, lw=0)
    # Names are set afterwards, as plain text: matplotlib hides one that starts with "_", and reads "$" as maths.
    for text, name in zip(axis.legend(axis.lines, ["name"] * len(lines)).get_texts(), curves, strict=True):
        text.set(text=str(name), parse_math=False)
    ticks = sorted({int(size) for line in lines for size in line[0]})
    axis.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axis.minorticks_off()
    axis.set(xlabel="labelled examples per class", ylabel="accuracy")
    axis.grid(alpha=0.3)
    return figure
