"""Start-up: `optimus-hf --help` beside `import torch`, and a one-sentence command beside a bare transformers program.

    python benchmarks/start_up.py

The bare program only loads the default model's two backbones and their tokenizers, and never asks the Hub. Every run
is a new process, and the four take turns after one untimed round that fills the caches. Run it on an idle Linux
machine. It prints JSON.
"""

import argparse
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from optimus_hf.saving.sources import DEFAULT_MODEL, SHIPPED

BARE = """
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

for kind, source in (AutoModel, {encoder}), (AutoModelForCausalLM, {decoder}):
    kind.from_pretrained(source["name"], revision=source["revision"])
    AutoTokenizer.from_pretrained(source["name"], revision=source["revision"])
"""


def programs() -> dict[str, list[str]]:
    command = str(Path(sysconfig.get_path("scripts"), "optimus-hf"))
    backbones = json.loads((SHIPPED[DEFAULT_MODEL] / "config.json").read_bytes())["backbones"]
    return {
        "help": [command, "--help"],
        "import_torch": [sys.executable, "-c", "import torch"],
        "one_sentence": [command, "reconstruct", "A dog runs.", "--device", "cpu"],
        "bare": [sys.executable, "-c", BARE.format(**backbones)],
    }


def measure(argv: list[str], offline: bool = False) -> tuple[float, float]:
    """Wall and CPU seconds, from the start of the process to its end."""
    variables = os.environ | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    start, used = time.perf_counter(), cpu_seconds()
    run = subprocess.run(argv, env=variables, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{' '.join(argv)} failed:\n{run.stderr}")
    return time.perf_counter() - start, cpu_seconds() - used


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def describe_machine() -> dict[str, str]:
    name = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", "CPU")  # torch 2.11 and later
    return {
        "device": f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads",
        "python": platform.python_version(),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--repeats", type=int, default=7, help="timed rounds")
    args, commands = parser.parse_args(), programs()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    for argv in commands.values():
        measure(argv)
    rounds = [{name: measure(argv, name == "bare") for name, argv in commands.items()} for _ in range(args.repeats)]
    runs: dict[str, dict[str, Any]] = {}
    for name in commands:
        wall, cpu = zip(*(each[name] for each in rounds), strict=True)
        runs[name] = {"seconds": statistics.median(wall), "cpu_seconds": statistics.median(cpu), "turns": wall}
    pairs = ("help", "import_torch"), ("one_sentence", "bare")
    ratios = {f"{ours}_over_{peer}": runs[ours]["seconds"] / runs[peer]["seconds"] for ours, peer in pairs}
    print(json.dumps({"machine": describe_machine(), "model": DEFAULT_MODEL, **runs, **ratios}, indent=2))


if __name__ == "__main__":
    main()
