"""The results of the benchmarks of speed."""

from typing import Any

from .markdown import filled_table

TITLES = {
    "train": "train all weights",
    "encode": "encode",
    "decode": "decode 64 latents",
    "interpolate": "11-point interpolation",
    "likelihood": "importance-weighted NLL",
    "train_frozen": "train, backbones frozen",
}


def _speed(report: dict[str, Any]) -> dict[str, Any]:
    jobs = [_job(job, *entry) for job, results in report["jobs"].items() for entry in results.items()]
    race = [_racer(*entry) for entry in report.get("race", {}).items()]
    return {name: filled_table(rows) for name, rows in {"speed": jobs, "race": race}.items() if rows}


def _job(job: str, name: str, result: dict[str, Any]) -> dict[str, str]:
    optional = {
        "over the baseline": ("speedup", "{:.1f}×" if result.get("speedup", 0) < 10 else "{:.0f}×"),
        "share of peak": ("share_of_peak", "{:.0%}"),
        "memory": ("peak_gigabytes", "{:.1f} GB"),
    }
    return {
        "job": TITLES[job],
        "contender": name,
        "sentences/s": _rate(result["sentences_per_second"]),
        "range": "–".join(map(_rate, result["range"])),
        **{title: style.format(result[key]) for title, (key, style) in optional.items() if key in result},
    }


def _racer(name: str, run: dict[str, Any]) -> dict[str, str]:
    return {
        "contender": name,
        "dtype": run["dtype"],
        "training time": "stopped at " * (not run["reached"]) + f"{run['seconds']:,.0f} s",
        "steps": f"{run['steps']:,}",
        "reconstruction BLEU": f"{round(run['bleu'], 2):.3g}",
    }


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cvae_speed(results: dict[str, Any]) -> dict[str, Any]:
    rows: dict[str, dict[str, str]] = {}
    for threads, contenders in results["by_threads"].items():
        cores = "one core" if threads == "1" else f"{threads} cores"
        for name, each in contenders.items():
            cells = {f"words/s, {cores}": f"{each['rate']:,.0f}", f"ratio, {cores}": f"{each['ratio']:.1f}×"}
            rows.setdefault(name, {"contender": name}).update(cells)
    return {"cvae-speed": filled_table(list(rows.values()))}


DRAWINGS = {"speed": _speed, "race": _speed, "cvae_speed": _cvae_speed}
