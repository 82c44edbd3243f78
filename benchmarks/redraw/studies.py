"""The runs of examples/paper: a table for each study, and plots for two."""

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from .markdown import number, table, with_error

Run = dict[str, Any]


def checked(run: Run) -> Run:
    tables([run])
    return run


def tables(runs: list[Run]) -> dict[str, str]:
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run["name"]):
        kind = _editing if "probes" in run else _injection if run["study"] == "injection" else _language_model
        name = run["study"] or ("latent-editing" if kind is _editing else "language-model")
        groups[name].append({"run": run["name"], **kind(run)})
    drawn = {}
    for name, rows in groups.items():
        titles = list(dict.fromkeys(title for row in rows for title in row))
        drawn[name] = table(titles, ([row.get(title, "–") for title in titles] for row in rows))
    return drawn


def plots(runs: list[Run]) -> dict[str, Figure]:
    by_study = {name: [run for run in runs if run["study"] == name] for name in _PLOTS}
    return {name: _PLOTS[name](members) for name, members in by_study.items() if members}


def _cell(figures: dict[str, Any], name: str, digits: int = 2) -> str:
    return with_error(figures.get(name), figures.get(f"{name}_stderr"), digits)


def _has_latent(run: Run) -> bool:
    return run["settings"]["injection"] != "none"


def _language_model(run: Run) -> dict[str, str]:
    figures = run["figures"]
    if not _has_latent(run):  # the encoder's KL is not a cost, since nothing reads z
        return {"−ELBO": _cell(figures, "reconstruction"), "reconstruction": number(figures["reconstruction"], 2)}
    subset = run.get("subset", {})
    return {
        "−ELBO": _cell(figures, "negative_elbo"),
        **{title: number(figures[name], 2) for title, name in _PARTS.items()},
        "collapsed": "yes" if figures["collapsed"] else "no",
        "NLL below −ELBO, on the subset": number(subset["negative_elbo"] - subset["nll"] if subset else None, 2),
    }


def _injection(run: Run) -> dict[str, str]:
    figures = run["figures"]
    return {"reconstruction": _cell(figures, "reconstruction"), "BLEU": number(figures["bleu"], 1)}


def _editing(run: Run) -> dict[str, str]:
    probes = run["probes"]
    return {
        "BLEU": number(run["figures"]["bleu"], 1),
        "perplexity of the ends": _cell(probes, "endpoint_perplexity", 0),
        "of the midpoints": _cell(probes, "midpoint_perplexity", 0),
        "ratio": _cell(probes, "midpoint_perplexity_ratio"),
        "new midpoints": number(probes["new_midpoints"], 2),
    }


def _axis(x: str, y: str) -> Any:
    axis = Figure(figsize=(6, 3.5), layout="constrained").subplots(subplot_kw={"xlabel": x, "ylabel": y})
    axis.grid(alpha=0.3)
    return axis


def _plot_injection(runs: list[Run]) -> Figure:
    axis = _axis("optimiser step", "training reconstruction loss\n(nats per sentence)")
    for run in runs:
        axis.plot(*([entry[name] for entry in run["curve"]] for name in ("step", "nll")))
    for text, run in zip(axis.legend(axis.lines, ["name"] * len(runs)).get_texts(), runs, strict=True):
        text.set(text=run["name"], parse_math=False)
    return axis.figure


def _plot_threshold(runs: list[Run]) -> Figure:
    axis = _axis("mutual information (nats)", "−ELBO (nats per sentence)")
    for run in runs:
        figures = run["figures"]
        point = (
            (figures["mutual_information"], figures["negative_elbo"])
            if _has_latent(run)
            else (0, figures["reconstruction"])
        )
        axis.plot(*point, "o", color="C0" if _has_latent(run) else "C7")
        axis.annotate(run["name"], point, xytext=(6, 4), textcoords="offset points", parse_math=False)
    axis.margins(0.15)
    return axis.figure


_PARTS = {"reconstruction": "reconstruction", "KL": "kl", "MI": "mutual_information", "latent gain": "latent_gain"}
_PLOTS = {"injection": _plot_injection, "threshold": _plot_threshold}
