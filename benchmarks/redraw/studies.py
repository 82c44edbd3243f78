"""The runs of examples/paper: a table for each study, and plots for two."""

import math
from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .markdown import figure, filled_table, number, table

Run = dict[str, Any]

PTB_SENTENCES, _PTB_PREDICTIONS = 3761, 82_430  # of the test file: its words, and an end for each sentence
# −ELBO, KL and mutual information
_PAPER_PTB = {"the paper's Optimus, λ 0.05": (91.31, 4.88, 3.78), "the paper's LSTM VAE": (101.28, 0.0, 0.0)}
_PARTS = {"reconstruction": "reconstruction", "KL": "kl", "MI": "mutual_information"}
_SUBSET = {"subset's −ELBO": "negative_elbo", "subset's NLL": "nll"}


def draw(files: dict[Path, Run]) -> list[tuple[str, str | Figure]]:
    """Each table and plot with its name. Runs that share a study and a name are told apart by their files."""
    counts = Counter((run["study"], run["name"]) for run in files.values())
    runs = [
        run | {"name": run["name"] + f" ({file})" * (counts[run["study"], run["name"]] > 1)}
        for file, run in files.items()
    ]
    runs.sort(key=lambda run: (not _has_latent(run), run["name"].casefold()))
    studies = defaultdict(list)
    for run in runs:
        studies[str(run["study"]) or _row(run)[0]].append(run)
    drawn: list[tuple[str, str | Figure]] = [(name, _table(members)) for name, members in studies.items()]
    if editing := [run for run in runs if "interpolations" in run]:
        drawn.append(("paths", _paths(editing)))
    return drawn + [(name, plot(studies[name])) for name, plot in _PLOTS.items() if name in studies]


def _table(runs: list[Run]) -> str:
    rows = [{"run": run["name"], **_row(run)[1]} for run in runs]
    if all(_row(run)[0] == "ptb" for run in runs):
        rows += [{"run": name, **_ptb_in_the_paper(*row)} for name, row in _PAPER_PTB.items()]
    return filled_table(rows)


def _row(run: Run) -> tuple[str, dict[str, str]]:
    """The table of a run that belongs to no study, and the run's cells."""
    if "probes" in run:
        return "latent-editing", _editing(run)
    if run["study"] == "injection":
        return "injection", _injection(run)
    return ("ptb", _ptb(run)) if _is_ptb(run) else ("language-model", _language_model(run))


def _has_latent(run: Run) -> bool:
    return run["settings"]["injection"] != "none"


def _language_model(run: Run) -> dict[str, str]:
    figures, subset = run["figures"], run.get("subset", {})
    if not _has_latent(run):  # the encoder's KL is not a cost, since nothing reads z
        exact = number(subset.get("reconstruction"), 2)
        return {"−ELBO": figure(figures, "reconstruction"), **dict.fromkeys(_SUBSET, exact)}
    return {
        "−ELBO": figure(figures, "negative_elbo"),
        **{title: number(figures[name], 2) for title, name in _PARTS.items()},
        "latent gain": number(figures["latent_gain"], 2) + " (collapsed)" * figures["collapsed"],
        **{title: number(subset.get(name), 2) for title, name in _SUBSET.items()},
    }


def _ptb(run: Run) -> dict[str, str]:
    loss = run["figures"]["negative_elbo" if _has_latent(run) else "reconstruction"]
    return _language_model(run) | _per_word(loss)


def _ptb_in_the_paper(negative_elbo: float, kl: float, information: float) -> dict[str, str]:
    values = negative_elbo, negative_elbo - kl, kl, information
    cells = zip(("−ELBO", *_PARTS), values, strict=True)
    return {title: number(value, 2) for title, value in cells} | _per_word(negative_elbo)


def _per_word(loss: float) -> dict[str, str]:
    return {"perplexity per word": number(math.exp(loss * PTB_SENTENCES / _PTB_PREDICTIONS), 1)}


def _is_ptb(run: Run) -> bool:
    """Whether the run was scored on the whole test file, whichever folder holds it."""
    figures = run["figures"]
    if figures.get("sentences") != PTB_SENTENCES:
        return False
    predictions = PTB_SENTENCES * figures["negative_elbo"] / math.log(figures["elbo_perplexity_per_word"])
    return round(predictions) == _PTB_PREDICTIONS


def _injection(run: Run) -> dict[str, str]:
    figures = run["figures"]
    return {"reconstruction": figure(figures, "reconstruction"), "BLEU": number(figures["bleu"], 1)}


def _editing(run: Run) -> dict[str, str]:
    probes = run["probes"]
    return {
        "BLEU": number(run["figures"]["bleu"], 1),
        "perplexity of the ends": figure(probes, "endpoint_perplexity", 0),
        "of the midpoints": figure(probes, "midpoint_perplexity", 0),
        "ratio": figure(probes, "midpoint_perplexity_ratio"),
        "new midpoints": number(probes["new_midpoints"], 2),
    }


def _paths(runs: list[Run]) -> str:
    """Each run's last interpolation, in a column of its own."""
    paths = [run["interpolations"][-1]["path"] for run in runs]
    return table([run["name"] for run in runs], zip_longest(*paths, fillvalue=""))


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


_PLOTS = {"injection": _plot_injection, "threshold": _plot_threshold}
