"""The figures of the default recipe on real prose."""

from typing import Any

from .markdown import number, table, with_error


def _round_trips(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        *results["exact"].items(),
        *((f"all five, kept in {name}", share) for name, share in results["exact_when_kept_in"].items()),
        *((f"runs of {words} words of news", share) for words, share in results["exact_by_words"].items()),
    ]
    return {"round-trips": table(["text", "exact"], [[name, f"{share:.1%}"] for name, share in rows])}


def _learned_part(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        [
            name,
            number(each["bleu_without_wording"], 1),
            with_error(each["sample_perplexity"], each["sample_perplexity_stderr"], 1),
            *(f"{count} of {results['edited']}" for count in each["edits"].values()),
        ]
        for name, each in results["models"].items()
    ]
    edits = next(iter(results["models"].values()))["edits"]
    return {"learned-part": table(["model", "BLEU from the learned part", "perplexity of samples", *edits], rows)}


DRAWINGS = {"round_trips": _round_trips, "learned_part": _learned_part}
