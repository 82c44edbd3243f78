"""A report as text: what a user can act on, then a line for each metric, with its standard error, unit and meaning."""

from typing import Any

from .collapse import MIN_GAIN
from .probes import FACTORS
from .usage import ACTIVE_VARIANCE

_NATS = "nats/sentence"
_LARGE_KL = 30  # nats; the Optimus paper reports likelihoods up to about this KL
# key: (unit, meaning). A meaning may name other keys of the report in braces.
_CONVERSIONS = {
    "conversions": ("pairs", "each form of a word to each other form"),
    "conversion_accuracy": ("0-1", "conversions right to the letter"),
    "conversion_bleu": ("0-1", "their mean BLEU-4 over letters"),
    "rows_seen_in_training": ("rows", "with a form that is in the training file"),
}
_RECONSTRUCTION = {
    "sentences": ("sentences", "each scored in full"),
    "bleu": ("0-100", "greedy reconstructions from the mean; {bleu_signature}"),
    "exact_match": ("0-1", "reconstructions identical to their sentence"),
    "bleu_without_wording": ("0-100", "the same from the learned part alone: what the VAE has learned"),
    "exact_match_without_wording": ("0-1", "likewise"),
}
_LATENT = {
    "latent_gain": (_NATS, "how much better its own z explains a sentence than another's z"),
    "collapsed": ("", f"whether latent_gain is under {MIN_GAIN:g}: the decoder ignores z"),
    "active_units": ("dimensions", f"of {{learned_size}}, whose mean has a variance of {ACTIVE_VARIANCE} or more"),
    "mutual_information": (
        "nats",
        "between sentence and z; its ceiling is ln {mutual_information_sentences:,} = {mutual_information_ceiling:.2f}",
    ),
}
_SAMPLES = {
    "gaussian_word_score": ("0-1", "distinct training words among the words of {sampled_rows} rows from N(0, I)"),
    "gaussian_row_score": ("per row", "training rows that match a sampled row in every form"),
    "distinct_rows": ("rows", "different sampled rows"),
    "prior_samples": ("sentences", "decoded greedily from the {prior} prior"),
    "distinct_sentences": ("0-1", "different samples among them"),
    **{f"distinct_{n}": ("0-1", f"different {n}-grams among all their {n}-grams") for n in (1, 2, 3)},
    "self_bleu": ("0-100", "each of up to 500 samples against the others; lower is more varied"),
    "copied_from_training": ("0-1", "samples that are training sentences, case and punctuation aside"),
    "forward_perplexity": ("per token", "of up to 1,000 samples, under {critic}; lower is more fluent"),
    "reverse_perplexity": ("per word/mark", "of the real text, under an LSTM trained on the samples; lower is better"),
}
_PROBES = {
    "endpoint_perplexity": ("per token", "of the decoded ends of {trials} random pairs, under {critic}"),
    "midpoint_perplexity": ("per token", "of their midpoints"),
    "midpoint_perplexity_ratio": ("ratio", "midpoints over endpoints; near 1 is smooth, if new_midpoints is high"),
    "new_midpoints": ("0-1", "midpoints unlike both ends"),
    "analogy_accuracy": ("0-1", "right answers to {trials} analogies on the built-in grammar"),
    **{f"analogy_accuracy_{factor}": ("0-1", f"those that change the {factor}") for factor in FACTORS},
    "analogy_answers_reconstructed": ("0-1", "answers the model can write even from their own z"),
}
_LIKELIHOOD = {
    "reconstruction": (_NATS, "reconstruction loss: -log p(x|z), with z from the posterior; nll in training logs"),
    "kl": (_NATS, "KL of the posterior from the prior, with no threshold"),
    "negative_elbo": (_NATS, "reconstruction + kl: an upper bound on -log p(x)"),
    "nll": (_NATS, "importance-weighted estimate of -log p(x), from {samples} sample(s): a tighter bound"),
    "perplexity_per_word": ("per word", "from nll, over words + 1; comparable across tokenizers"),
    "perplexity_per_token": ("per token", "from nll, over the decoder's tokens + 1"),
    "perplexity_optimus": ("per token", "from nll, over tokens + 2, as in the Optimus paper"),
    "elbo_perplexity_per_word": ("per word", "from negative_elbo, over words + 1"),
}


def report_lines(report: dict[str, Any]) -> list[str]:
    """The likelihoods come last, under their caveat: with a large KL they are enormous, and say little."""
    sections = {
        "Conversions": _CONVERSIONS,
        "Reconstruction": _RECONSTRUCTION,
        "Use of the latent": _LATENT,
        "Samples": _SAMPLES,
        "Interpolation and analogies": _PROBES,
        f"Likelihood. {caveat}" if (caveat := _caveat(report)) else "Likelihood": _LIKELIHOOD,
    }
    left_out = report.get("left_out", {"figures": []})["figures"]
    rows = {
        key: (key, _value(report[key], report.get(f"{key}_stderr")), unit, meaning.format(**report))
        for metrics in sections.values()
        for key, (unit, meaning) in metrics.items()
        if key in report and key not in left_out
    }
    widths = [*(max(len(row[column]) for row in rows.values()) for column in range(3)), 0]
    lines = _findings(report)
    for heading, metrics in sections.items():
        if shown := [rows[key] for key in metrics if key in rows]:
            lines += ["", heading, *("  " + "  ".join(map(str.ljust, row, widths)) for row in shown)]
    return [*lines, "", "+/- is one standard error. n/a is undefined, or too large to represent."]


def _findings(report: dict[str, Any]) -> list[str]:
    lines = []
    if report["collapsed"]:
        lines.append("The model is collapsed. Train it for longer, with a lower --beta-max or a --kl-threshold.")
    if report.get("conversion_accuracy") is not None:
        lines.append(f"It gets {report['conversion_accuracy']:.1%} of the conversions right to the letter.")
    if "bleu_without_wording" in report:
        lines += [
            f"From the learned part alone, {_round_trips(report, '_without_wording')}.",
            "The wording, which is not in the Optimus paper, stores each sentence: bleu and exact_match say nothing of "
            "what the VAE learned. The likelihoods, the KL and the use of the latent are measured with it blank.",
        ]
    else:
        lines.append(f"From their latents, {_round_trips(report)}.")
    if not report["collapsed"] and (report["latent_gain"] or 0) >= MIN_GAIN:
        lines.append("The decoder uses the latent. To fit the model to such text, fine-tune it with train --model.")
    return lines


def _round_trips(report: dict[str, Any], ending: str = "") -> str:
    exact, bleu = report[f"exact_match{ending}"], report[f"bleu{ending}"]
    return f"{exact:.1%} of the texts come back exactly, and BLEU is {bleu:.1f} of 100"


def _caveat(report: dict[str, Any]) -> str:
    if left_out := report.get("left_out"):
        return f"Left out: {', '.join(left_out['figures'])}. {left_out['reason']}"
    if report["kl"] is None or report["kl"] > _LARGE_KL:
        return "With a KL this large the bounds are loose: do not judge the model by these perplexities."
    return "The nll and the perplexities are upper bounds, which more --samples tighten." if report["kl"] > 0 else ""


def _value(value: Any, error: float | None) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    style = ".3g" if abs(value) >= 1e6 else ".3f" if abs(value) <= 1 else ".2f"
    return f"{value:{style}}" + ("" if error is None else f" +/- {error:{style}}")
