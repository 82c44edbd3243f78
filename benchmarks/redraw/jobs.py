"""The figures of `benchmarks.jobs`."""

from statistics import mean
from typing import Any

from .markdown import figure, number, over_trials, table


def _round_trips(results: dict[str, Any]) -> dict[str, Any]:
    rows = [[name, "kept", results["each"], f"{share:.1%}", "–"] for name, share in results["exact"].items()]
    rows += [
        [name, "blank", f"{each['sentences']:,}", f"{each['exact']:.1%}", number(each["bleu"], 1)]
        for name, each in results["blank"].items()
    ]
    return {"job-round-trips": table(["text", "wording", "sentences", "exact", "BLEU"], rows)}


def _edits(results: dict[str, Any]) -> dict[str, Any]:
    tenses = [[name, *(f"{share:.0%}" for share in ways.values())] for name, ways in results["tenses"].items()]
    prose = [
        [name, f"{each['changed']:.0%}", "–" if each["kept"] is None else f"{each['kept']:.1%}"]
        for name, each in results["prose"].items()
    ]
    analogies = [[f"{share:.0%}" for share in results["number_analogies"].values()]]
    return {
        "job-tenses": table(["edit", "exact, from 12 pairs", "exact, by name"], tenses),
        "job-prose": table(["edit", "changed", "of those, with every name and number"], prose),
        "job-analogies": table(["from one example", "from random examples"], analogies),
    }


def _variations(results: dict[str, Any]) -> dict[str, Any]:
    rows = [[name, f"{each['given']:.0%}", f"{each['usable']:.0%}"] for name, each in results["sources"].items()]
    return {"job-variations": table(["text", "given", "usable"], rows)}


def _augmentation(results: dict[str, Any]) -> dict[str, Any]:
    rows = []
    for name, ways in results["accuracy"].items():
        for features in ways["nothing"][0]:
            plain, *others = ([run[features] for run in runs] for runs in ways.values())
            gains = ([ours - theirs for ours, theirs in zip(each, plain, strict=True)] for each in others)
            rows.append([name, features, number(mean(plain)), *(over_trials(gain, "+") for gain in gains)])
    return {"job-augmentation": table(["intents", "features", "nothing added", *list(ways)[1:]], rows)}


def _embedding(results: dict[str, Any]) -> dict[str, Any]:
    rows = [[name, number(value)] for name, value in results["spearman"].items()]
    return {"job-embedding": table(["vectors", "Spearman"], rows)}


def _samples(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        [
            name,
            each["distinct"],
            number(each["words"], 1),
            figure(each, "perplexity", 1),
            number(each["self_bleu"], 1),
            f"{each['copied']:.1%}" if "copied" in each else "–",
        ]
        for name, each in ((name, results[name]) for name in ("samples", "real"))
    ]
    return {"job-samples": table(["sentences", "distinct of 100", "words", "perplexity", "self-BLEU", "copied"], rows)}


def _agreement(results: dict[str, Any]) -> dict[str, Any]:
    rows = [[name, f"{count:,} of {results['sentences']:,}"] for name, count in results["same"].items()]
    return {"job-agreement": table(["wording", "the same text"], rows)}


DRAWINGS = {
    "job_agreement": _agreement,
    "job_round_trips": _round_trips,
    "job_edits": _edits,
    "job_variations": _variations,
    "job_augmentation": _augmentation,
    "job_embedding": _embedding,
    "job_samples": _samples,
}
