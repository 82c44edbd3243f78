"""The results as Markdown tables."""

from typing import Any

TITLES = {
    "train": "train all weights",
    "encode": "encode",
    "decode": "decode 64 latents",
    "interpolate": "11-point interpolation",
    "likelihood": "importance-weighted NLL",
    "train_frozen": "train, backbones frozen",
}


def tables(report: dict[str, Any]) -> str:
    machine = report["machine"]
    peaks = ", ".join(f"{peak / 1e9:,.0f} GFLOP/s in {dtype}" for dtype, peak in machine["matmul_peak"].items())
    parts = [f"{machine['device']}; torch {machine['torch']}, transformers {machine['transformers']}. Peak: {peaks}."]
    if report["jobs"]:
        header = ["job", "contender", "sentences/s", "range", "over the baseline", "share of peak", "memory"]
        rows = [_job_row(job, *entry) for job, results in report["jobs"].items() for entry in results.items()]
        parts.append(_markdown(header, rows))
    if "race" in report:
        header = ["contender", "dtype", "training time", "over `fast`", "steps", "BLEU", "reached 25"]
        parts.append(_markdown(header, [_race_row(*entry) for entry in report["race"].items()]))
    return "\n\n".join(parts)


def _job_row(job: str, name: str, result: dict[str, Any]) -> list[str]:
    slowest, fastest = (result["sentences"] / pick(result["turns"]) for pick in (max, min))
    return [
        TITLES[job],
        name,
        _rate(result["sentences_per_second"]),
        f"{_rate(slowest)}–{_rate(fastest)}",
        f"{result['speedup']:.2f}×" if "speedup" in result else "",
        f"{result['share_of_peak']:.0%}" if "share_of_peak" in result else "",
        f"{result['peak_gigabytes']:.1f} GB",
    ]


def _race_row(name: str, run: dict[str, Any]) -> list[str]:
    times = f"{run['seconds']:,.0f} s", f"{run['time_over_fast']:.1f}×"
    return [name, run["dtype"], *times, f"{run['steps']:,}", f"{run['bleu']:.1f}", "yes" if run["reached"] else "no"]


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
