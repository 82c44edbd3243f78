"""The results of benchmarks/scale.py."""

from typing import Any

from .markdown import table

_TITLES = {"encode": "encode --file", "vary": "vary --file", "resume": "resume at a stream's end"}


def _scale(results: dict[str, Any]) -> dict[str, Any]:
    header = ["job", "rows", "peak memory", "memory ratio", "CPU time", "of which start-up", "time ratio"]
    return {"scale": table(header, (_job(name, job) for name, job in results["jobs"].items()))}


def _job(name: str, job: dict[str, Any]) -> list[str]:
    def both(key: str, style: str) -> str:
        return " → ".join(format(job[size][key], style) for size in ("small", "large"))

    return [
        _TITLES[name],
        both("rows", ","),
        f"{both('peak_megabytes', ',.0f')} MB",
        f"{job['memory_ratio']:.2f}×",
        f"{both('cpu_seconds', '.1f')} s",
        f"{job['start_up']['cpu_seconds']:.1f} s",
        f"{job['time_ratio']:.1f}×",
    ]


DRAWINGS = {"scale": _scale}
