"""The figures of single models: the included one, the default recipe's, and the LSTM on the Penn Treebank."""

from typing import Any

from .markdown import figure, filled_table, number, table
from .studies import PTB_SENTENCES

_BOWMAN = {"model": "Bowman et al.", "−ELBO": "101", "KL": "2"}


def _share(value: float) -> str:
    return f"{round(100 * value, 1):g}%"


def _reconstruction(figures: dict[str, Any]) -> dict[str, str]:
    return {
        "sentences": f"{figures['sentences']:,}",
        "BLEU": number(figures["bleu"], 1),
        "exact": _share(figures["exact_match"]),
    }


def _shipped_model(results: dict[str, Any]) -> dict[str, Any]:
    held_out = [
        {
            "file": name,
            **_reconstruction(figures),
            "KL": number(figures["kl"], 0),
            "midpoint ratio": figure(figures, "midpoint_perplexity_ratio", 2),
            "new midpoints": _share(figures["new_midpoints"]),
        }
        for name, figures in results["held_out"].items()
    ]
    analogies, samples = results["number_analogies"], results["samples"]
    shares = {
        "analogies, one example": analogies["fixed_example"],
        "analogies, random examples": analogies["random_example"],
        "distinct samples": samples["distinct"],
        "copied samples": samples["copied"],
    }
    drawn = {"shipped": filled_table(held_out), "shipped-use": table(list(shares), [map(_share, shares.values())])}
    if lengths := results.get("by_length"):
        rows = ([name, each["sentences"], number(each["bleu"], 1)] for name, each in lengths.items())
        drawn["shipped-lengths"] = table(["words", "sentences", "BLEU"], rows)
    return drawn


def _main_job(results: dict[str, Any]) -> dict[str, Any]:
    run = {
        "minutes": number(results["minutes"], 1),
        "KL at the end": number(results["kl"], 0),
        **_reconstruction(results),
    }
    samples = [
        {
            "prior": {"standard": "N(0, I)"}.get(each["prior"], each["prior"]),
            "reverse perplexity": figure(each, "reverse_perplexity", 0),
            "forward perplexity": figure(each, "forward_perplexity", 0),
            "copied from training": _share(each["copied_from_training"]),
            "self-BLEU": number(each["self_bleu"], 1),
            "distinct bigrams": number(each["distinct_2"], 2),
        }
        for each in results["samples"]
    ]
    names = {
        "midpoint ratio": "midpoint_perplexity_ratio",
        "analogy accuracy": "analogy_accuracy",
        "answers that it can reconstruct": "analogy_answers_reconstructed",
    }
    probes = {title: figure(results["probes"], name, 2) for title, name in names.items()}
    return {"main-job": filled_table([run]), "samples": filled_table(samples), "probes": filled_table([probes])}


def _lstm_ptb(report: dict[str, Any]) -> dict[str, Any]:
    """`report` is what `optimus-hf evaluate --json` prints."""
    ours = {
        "model": "LstmVAE",
        "−ELBO": number(report["negative_elbo"], 1),
        "KL": number(report["kl"], 2),
        f"NLL, {report['samples']} samples": number(report["nll"], 1),
        "MI": number(report["mutual_information"], 2),
        "latent gain": number(report["latent_gain"], 1),
    }
    return {"lstm-ptb": filled_table([ours, _BOWMAN] if report["sentences"] == PTB_SENTENCES else [ours])}


DRAWINGS = {"shipped_model": _shipped_model, "main_job": _main_job, "lstm_ptb": _lstm_ptb}
