"""Training curves."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.figure import Figure

# (the key in training logs, the key in evaluation logs, the axis label)
_PANELS = (
    ("beta", "", "KL weight β"),
    ("kl", "eval_kl", "KL\n(nats per sentence)"),
    ("nll", "eval_reconstruction", "reconstruction loss\n(nats per sentence)"),
    ("contrastive", "", "contrastive term\n(nats per sentence)"),
    ("teacher_forcing", "", "teacher forcing"),
    ("", "eval_conversion_bleu", "BLEU-4 of\nconversions"),
)


def plot_training(log_history: Iterable[Mapping[str, Any]]) -> Figure:
    """β, KL and reconstruction loss against steps, from `trainer.state.log_history`.

    A run that logged them also gets the contrastive term, teacher forcing, and the BLEU of a CVAE's conversions.
    """
    history = [entry for entry in log_history if isinstance(entry, Mapping) and "step" in entry]
    if not any("kl" in entry or "contrastive" in entry for entry in history):
        raise ValueError("These logs hold no KL by step. Pass the log history of a VAETrainer run.")
    logged = {key for entry in history for key in entry}
    panels = [panel for panel in _PANELS if logged.intersection(panel[:2])]
    figure = Figure(figsize=(7, 1 + 2 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axis, (train_key, eval_key, label) in zip(axes, panels, strict=True):
        for key, name, style in ((train_key, "training", ".-"), (eval_key, "held out", "o--")):
            if points := [(entry["step"], entry[key]) for entry in history if key in entry]:
                axis.plot(*zip(*points, strict=True), style, label=name, clip_on=False)
        axis.set_ylabel(label)
        if train_key != "contrastive":  # which can be negative
            axis.set_ylim(bottom=0)
        axis.grid(alpha=0.3)
        if train_key == "nll" and len(axis.lines) > 1:
            axis.legend()
    axes[-1].set_xlabel("optimiser step")
    figure.align_ylabels()
    return figure
