"""The results of benchmarks/tasks, beside the Optimus paper's figures."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from optimus_hf.tasks import plot_few_label_curves

from .markdown import number, over_trials, table, with_error

_PAPER_GENERATION = ("the paper", "0.998", "0.398", "0.630", "0.243", "–")
# Read off its Figure 3, for frozen features: Optimus, then BERT.
_PAPER_FEW_LABELS = {
    1: (0.51, 0.48),
    5: (0.53, 0.50),
    10: (0.54, 0.50),
    25: (0.58, 0.53),
    50: (0.64, 0.57),
    100: (0.72, 0.65),
    500: (0.87, 0.69),
    1000: (0.89, 0.72),
    2000: (0.90, 0.76),
    10_000: (0.91, 0.87),
}
# A task's name, then Optimus and BERT when frozen, and when fine-tuned.
_PAPER_GLUE = {
    "sst2": ("SST-2", (0.789, 0.731), (0.924, 0.923)),
    "cola": ("CoLA", (0.144, 0.187), (0.573, 0.598)),
    "stsb": ("STS-B", (0.719, 0.690), (0.888, 0.886)),
    "mrpc": ("MRPC", (0.816, 0.812), (0.873, 0.868)),
    "rte": ("RTE", (0.585, 0.549), (0.697, 0.700)),
    "wnli": ("WNLI", (0.563, 0.577), (0.563, 0.507)),
}
_METRICS = {"f1": "F1", "matthews": "Matthews", "spearman": "Spearman", "accuracy": "accuracy"}


def _labels(results: dict[str, Any]) -> dict[str, Any]:
    generated = [
        [name, *(number(each[key]) for key in ("accuracy", "bleu", "g_score", "self_bleu")), f"{each['copied']:.1%}"]
        for name, each in results["generation"].items()
    ]
    header = ["sentences", "accuracy", "BLEU", "G-score", "self-BLEU", "copied from training"]
    return {"generation": table(header, [*generated, _PAPER_GENERATION])}


def _transfer(results: dict[str, Any]) -> dict[str, Any]:
    rows = ([name, number(each["accuracy"]), number(each["bleu"], 1)] for name, each in results["transfer"].items())
    return {"transfer": table(["rewrite", "accuracy", "BLEU"], rows)}


def _few_labels(results: dict[str, Any]) -> dict[str, Any]:
    curves = results["accuracy"]
    first, *_, baseline = curves.values()
    rows = (
        [
            f"{int(size):,}",
            *(over_trials(curve[size]) for curve in curves.values()),
            over_trials([ours - theirs for ours, theirs in zip(first[size], baseline[size], strict=True)]),
            *(number(value, 2) for value in _PAPER_FEW_LABELS.get(int(size), (None, None))),
        ]
        for size in first
    )
    header = ["labels a class", *curves, "difference", "paper's Optimus", "paper's BERT"]
    return {"few-labels": table(header, rows), "few-label-curves": plot_few_label_curves(curves)}


def _default_classifier(results: dict[str, Any]) -> dict[str, Any]:
    curves = results["accuracy"]
    header = ["classifier", *(f"{int(size):,} a class" for size in next(iter(curves.values())))]
    rows = ([name, *map(over_trials, curve.values())] for name, curve in curves.items())
    return {"default-classifier": table(header, rows)}


def _feature_maps(results: dict[str, Any]) -> dict[str, Any]:
    labels, maps = list(map(str, results["labels"])), results["maps"]
    colour_of = {label: f"C{place}" for place, label in enumerate(sorted(set(labels)))}
    figure = Figure(figsize=(4 * len(maps), 4), layout="constrained")
    for axis, (title, (x, y)) in zip(figure.subplots(1, len(maps), squeeze=False)[0], maps.items(), strict=True):
        axis.scatter(x, y, c=[colour_of[label] for label in labels], s=12, alpha=0.8, linewidths=0)
        axis.set(xticks=[], yticks=[])
        axis.set_title(title, parse_math=False)
    handles = [Patch(color=colour) for colour in colour_of.values()]
    legend = figure.legend(handles, ["label"] * len(handles), loc="outside right upper")
    for text, label in zip(legend.get_texts(), colour_of, strict=True):
        text.set(text=label, parse_math=False)
    return {"feature-maps": figure}


def _glue(results: dict[str, Any], name: str = "glue") -> dict[str, Any]:
    rows = []
    for place, mode in enumerate(("frozen", "fine_tuned"), 1):
        for task, each in results["tasks"].items():
            if f"{mode}_original" in each:
                ours = [each.get(key, {}) for key in (f"{mode}_vae", f"{mode}_original", "commonest_label")]
                values = *(figures.get(each["metric"]) for figures in ours), *_PAPER_GLUE[task][place]
                title = f"{_PAPER_GLUE[task][0]}, {mode.replace('_', '-')}"
                rows.append([title, _METRICS[each["metric"]], *map(number, values)])
    header = ["task", "metric", "VAE", "before VAE training", "commonest label", "paper's Optimus", "paper's BERT"]
    return {name: table(header, rows)}


def _estimate(figure: dict[str, float]) -> str:
    return with_error(figure["value"], figure["standard_error"])


def _dialogue(results: dict[str, Any]) -> dict[str, Any]:
    rows = (
        [
            name,
            *(_estimate(each[key]) for key in ("f1", "similarity", "echo")),
            number(each["distinct_2"], 2),
            each["words"],
        ]
        for name, each in results["systems"].items()
    )
    return {"dialogue": table(["replies", "F1", "similarity", "words from the last turn", "distinct-2", "words"], rows)}


def _dialogue_lengths(results: dict[str, Any]) -> dict[str, Any]:
    rows = ([name, _estimate(each)] for name, each in results["f1"].items())
    return {"dialogue-lengths": table(["replies", "F1"], rows)}


def _style(results: dict[str, Any]) -> dict[str, Any]:
    systems, rows = results["systems"], []
    for name, each in systems.items():
        if shuffled := systems.get(f"{name}, shuffled contexts"):
            cells = (number(side[key]["value"]) for key in ("f1", "similarity") for side in (each, shuffled))
            rows.append([name, _estimate(each["style"]), *cells])
    return {"style": table(["knob", "style score", "F1", "F1, shuffled", "similarity", "similarity, shuffled"], rows)}


DRAWINGS = {
    "labels": _labels,
    "transfer": _transfer,
    "few_labels": _few_labels,
    "default_classifier": _default_classifier,
    "feature_maps": _feature_maps,
    "glue": _glue,
    "glue_bert": partial(_glue, name="glue-bert"),
    "glue_bert_tuned": partial(_glue, name="glue-bert-tuned"),
    "dialogue": _dialogue,
    "dialogue_lengths": _dialogue_lengths,
    "dialogue_style": _style,
}
