"""Training curves."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.figure import Figure

# (the key in training logs, the key in evaluation logs, the axis label)
_PANELS = (
    ("beta", "", "KL weight β"),
    ("kl", "eval_kl", "KL\n(nats per sentence)"),
    ("nll", "eval_reconstruction", "reconstruction loss\n(nats per sentence)"),
)


def plot_training(log_history: Iterable[Mapping[str, Any]]) -> Figure:
    """β, KL and reconstruction loss against steps, from `trainer.state.log_history`."""
    history = [entry for entry in log_history if isinstance(entry, Mapping) and "step" in entry]
    if not any("kl" in entry for entry in history):
        raise ValueError("These logs hold no KL by step. Pass the log history of a VAETrainer run.")
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots(len(_PANELS), sharex=True)
    for axis, (train_key, eval_key, label) in zip(axes, _PANELS, strict=True):
        for key, name, style in ((train_key, "training", ".-"), (eval_key, "held out", "o--")):
            if points := [(entry["step"], entry[key]) for entry in history if key in entry]:
                axis.plot(*zip(*points, strict=True), style, label=name, clip_on=False)
        axis.set_ylabel(label)
        axis.set_ylim(bottom=0)
        axis.grid(alpha=0.3)
    if len(axes[-1].lines) > 1:
        axes[-1].legend()
    axes[-1].set_xlabel("optimiser step")
    figure.align_ylabels()
    return figure
