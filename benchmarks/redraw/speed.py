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


def _included(results: dict[str, Any]) -> dict[str, Any]:
    rows = [
        {
            "job": name.split("/")[0],
            "sentences": f"{job['rows']:,}",
            "tokens each": f"{job['tokens']:.0f}" if "tokens" in job else "–",
            **{f"{who}, ms": _rate(1000 * job[who] / job["calls"]) for who in ("ours", "peer")},
            "speed over the peer's": f"{_rate(job['peer'] / job['ours'])}×",
        }
        for name, job in results["jobs"].items()
    ]
    return {"included-speed": filled_table(rows)}


def _start_up(results: dict[str, Any]) -> dict[str, Any]:
    pairs = {
        ("optimus-hf --help", "importing torch"): ("help", "import_torch"),
        ("reconstructing one sentence", "loading the two backbones with transformers"): ("one_sentence", "bare"),
    }
    rows = []
    for (command, peer), names in pairs.items():
        ours, theirs = (results[name]["seconds"] for name in names)
        times = {"ours, s": f"{ours:.2f}", "peer, s": f"{theirs:.2f}", "time over the peer's": f"{ours / theirs:.2f}×"}
        rows.append({"command": command, "peer": peer, **times})
    return {"start-up": filled_table(rows)}


DRAWINGS = {
    "speed": _speed,
    "race": _speed,
    "cvae_speed": _cvae_speed,
    "included_speed": _included,
    "start_up": _start_up,
}
