"""The results of benchmarks/recurrent."""

from functools import partial
from typing import Any

from .markdown import number, table, with_error

# A title, then the key of its figure and the digits that it gets.
_COLLAPSE = {
    "−ELBO": ("negative_elbo", 1),
    "NLL": ("nll", 1),
    "reconstruction": ("reconstruction", 1),
    "KL": ("kl", 2),
    "MI": ("mutual_information", 2),
    "active units": ("active_units", 0),
    "latent gain": ("latent_gain", 2),
}
_TENSES = {
    "BLEU-4": ("test_bleu", 3),
    "word-level Gaussian": ("gaussian_word_score", 3),
    "row-level Gaussian": ("gaussian_row_score", 3),
    "distinct rows of 100": ("distinct_rows", 0),
    "BLEU-4, whole table": ("conversion_bleu", 3),
    "accuracy, unseen verbs": ("unseen_accuracy", 3),
}
_PAIRS = {"self": "self-reconstruction", "any": "any form to any other"}
_LAB_REPORT = {"test_bleu": 0.732, "gaussian_word_score": 0.74}
_VERDICTS = {True: "yes", False: "no", None: "–"}


def _cells(figures: dict[str, Any], columns: dict[str, tuple[str, int]]) -> list[str]:
    return [number(figures.get(key), digits) for key, digits in columns.values()]


def _collapse(results: dict[str, Any], title: str = "collapse") -> dict[str, Any]:
    rows = ([name, *_cells(each, _COLLAPSE), _VERDICTS[each["collapsed"]]] for name, each in results["rows"].items())
    return {title: table(["model", *_COLLAPSE, "collapsed"], rows)}


def _probe(results: dict[str, Any]) -> dict[str, Any]:
    sizes = results["settings"]["labels"]
    rows = (
        [name, *(with_error(*each[str(size)], digits=1) for size in sizes)] for name, each in results["rows"].items()
    )
    return {"probe": table(["model", *(f"{size:,} labels" for size in sizes)], rows)}


def _tenses(results: dict[str, Any]) -> dict[str, Any]:
    named = {_PAIRS[mode]: each for mode, each in results["rows"].items()} | {"the 2021 lab report": _LAB_REPORT}
    return {"tenses": table(["training", *_TENSES], ([name, *_cells(each, _TENSES)] for name, each in named.items()))}


def _verbs(results: dict[str, Any]) -> dict[str, Any]:
    rows = (
        [each["model"], each["table"], f"{each['verbs']:,}", f"{each['conversion_accuracy']:.1%}"]
        for each in results["rows"]
    )
    return {"verbs": table(["model", "table", "verbs", "conversions right"], rows)}


DRAWINGS = {
    "collapse": _collapse,
    "collapse_long": partial(_collapse, title="collapse-long"),
    "probe": _probe,
    "tenses": _tenses,
    "verbs": _verbs,
}
