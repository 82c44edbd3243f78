"""This package beside the original Optimus algorithm and, on request, LangVAE. Run it on an idle Linux machine.

    python -m benchmarks.speed snli/train.txt --held-out snli/valid.txt
    python -m benchmarks.speed --random base --device cuda

docs/results.md gives the method.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from optimus_hf import OptimusProcessor, get_recipe
from optimus_hf.cpu.switch import has_native_bf16
from optimus_hf.data.loading import read_rows

from ..redraw.speed import DRAWINGS, TITLES
from .arithmetic import matmul_peak
from .random_backbones import SIZES, random_sentences, save_backbones
from .turns import interleave
from .workloads import workloads


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks.speed", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", help="training sentences")
    parser.add_argument("--held-out", help="other sentences; adds the race to BLEU 25, which takes half an hour")
    parser.add_argument("--random", choices=SIZES, help="random weights and text of this size, with no download")
    parser.add_argument("--jobs", nargs="*", choices=TITLES, default=list(TITLES), help="default: all")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtypes", nargs="+", choices=("float32", "bfloat16"), help="default: those the device has")
    parser.add_argument("--repeats", type=int, default=5, help="timed turns, after one to warm up (default: 5)")
    parser.add_argument("--langvae", metavar="PYTHON", help="the interpreter of an environment with langvae==0.6.13")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if bool(args.file) == bool(args.random):
        parser.error("Give either a file of sentences or --random.")
    if args.random and (args.held_out or args.langvae):
        parser.error("--held-out and --langvae need pretrained backbones. Give a file in place of --random.")
    if args.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("There is no CUDA device here.")
    if args.langvae and not shutil.which(args.langvae):
        parser.error(f"--langvae: {args.langvae} is not a program.")
    args.langvae = args.langvae and os.path.abspath(shutil.which(args.langvae))
    args.dtypes = args.dtypes or ["float32", *["bfloat16"] * has_native_bf16(args.device)]
    try:
        args.sentences = [row.text for row in read_rows(args.file)] if args.file else random_sentences(10_000)
        args.held_out = args.held_out and [row.text for row in read_rows(args.held_out)]
    except ValueError as error:
        parser.error(str(error))
    return args


def run_job(task: dict[str, Any], args: argparse.Namespace, peaks: dict[str, float]) -> dict[str, dict[str, Any]]:
    entries = {}
    if task["job"] != "train_frozen":
        entries["baseline"] = sys.executable, "worker", {**task, "baseline": True, "dtype": "float32"}
    if args.langvae and task["job"] in ("train_frozen", "decode"):
        entries["LangVAE"] = args.langvae, "langvae_worker", task
    if args.langvae and task["job"] == "train_frozen":  # from its second epoch on, it need not run the encoder
        entries["LangVAE, encodings cached"] = args.langvae, "langvae_worker", {**task, "caching": True}
    for dtype in args.dtypes:
        entries[f"ours, {dtype}"] = sys.executable, "worker", {**task, "baseline": False, "dtype": dtype}
    results = interleave(entries, args.repeats)
    for name, result in results.items():
        result["sentences_per_second"] = result["sentences"] / result["seconds"]
        result["range"] = [result["sentences"] / pick(result["turns"]) for pick in (max, min)]
        if "operations" in result:
            result["share_of_peak"] = result["operations"] / result["seconds"] / peaks[entries[name][2]["dtype"]]
        if "baseline" in results:
            result["speedup"] = result["sentences_per_second"] / results["baseline"]["sentences_per_second"]
    return results


def describe_machine(args: argparse.Namespace) -> dict[str, Any]:
    name = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", "CPU")  # torch 2.11 and later
    processor = f"{name}, {torch.backends.cpu.get_cpu_capability()}"
    return {
        "device": torch.cuda.get_device_name()
        if args.device == "cuda"
        else f"{processor}, {torch.get_num_threads()} threads",
        "native_bf16": has_native_bf16(args.device),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "matmul_peak": {dtype: matmul_peak(args.device, dtype) for dtype in dict.fromkeys(["float32", *args.dtypes])},
    }


def tables(report: dict[str, Any]) -> str:
    machine = report["machine"]
    peaks = ", ".join(f"{peak / 1e9:,.0f} GFLOP/s in {dtype}" for dtype, peak in machine["matmul_peak"].items())
    heading = f"{machine['device']}; torch {machine['torch']}, transformers {machine['transformers']}. Peak: {peaks}."
    return "\n\n".join([heading, *DRAWINGS["speed"](report).values()])


def main() -> None:
    args = parse_arguments()
    report: dict[str, Any] = {"machine": describe_machine(args), "jobs": {}}
    with TemporaryDirectory() as folder:
        paper = get_recipe("paper")
        backbones = save_backbones(args.random, Path(folder)) if args.random else (paper.encoder, paper.decoder)
        processor = OptimusProcessor.from_encoder_decoder_pretrained(*backbones)
        tasks = workloads(args.sentences, processor, scale=1 if args.device == "cpu" else 8)
        for job in args.jobs:
            print(f"Measuring: {TITLES[job]}", file=sys.stderr)
            task = {"job": job, "backbones": backbones, "device": args.device, **tasks[job]}
            report["jobs"][job] = run_job(task, args, report["machine"]["matmul_peak"])
    if args.held_out:
        from .race import race  # it needs sacrebleu, which the other jobs do without

        report["race"] = race(args.sentences, args.held_out, args.device, args.langvae)
    print(json.dumps(report, indent=2) if args.json else tables(report))


if __name__ == "__main__":
    main()
