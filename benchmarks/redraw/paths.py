"""The figures of refinement and of gradual paths."""

from typing import Any

from .markdown import number, table, with_error


def _refinement(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        [name, each["sentences"], f"{each['plain']:.1%}", f"{each['refined']:.1%}"]
        for name, each in results["exact"].items()
    ]
    return {"refinement": table(["text", "sentences", "exact, plain", "exact, refined"], rows)}


def _paths(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        [
            name,
            method,
            *(
                with_error(each[key], each[f"{key}_error"], 2)
                for key in ("distinct", "largest_step", "perplexity_ratio")
            ),
            number(each["middle_perplexity"] / each["end_perplexity"], 2),
            f"{each['middle_with_a_new_word']:.0%}",
            number(each["core_seconds_per_path"], 1),
        ]
        for name, methods in results["sets"].items()
        for method, each in methods.items()
    ]
    header = ["ends", "method", "distinct", "largest step", "perplexity ratio", "pooled", "new words", "core-seconds"]
    return {"gradual-paths": table(header, rows)}


DRAWINGS = {"refinement": _refinement, "paths": _paths}
