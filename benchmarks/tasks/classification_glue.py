"""The GLUE table: examples/tasks/run_glue.py on a VAE's encoder and on the same encoder before VAE training.

python benchmarks/tasks/classification_glue.py GLUE_FOLDER --output glue.json

The folder holds TASK/train.tsv and TASK/dev.tsv. Figures already in the output are kept, so a run can be continued.
"""

import argparse
import json
import runpy
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from optimus_hf import load_sentences

EXAMPLE = Path(__file__).parents[2] / "examples/tasks/run_glue.py"
PAIRS = ["--text_column=sentence1", "--pair_column=sentence2"]
TASKS = {
    "sst2": ("accuracy", []),
    "cola": ("matthews", []),
    "stsb": ("spearman", [*PAIRS, "--regression"]),
    "mrpc": ("f1", PAIRS),
    "rte": ("accuracy", PAIRS),
    "wnli": ("accuracy", PAIRS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="everyday-english")
    parser.add_argument("--frozen", nargs="*", choices=TASKS, default=list(TASKS))
    parser.add_argument("--fine-tuned", nargs="*", choices=TASKS, default=["sst2", "stsb"])
    parser.add_argument("--max-train-rows", type=int, default=3000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--bf16", action="store_true")
    args = parser.parse_args()
    shared = {"max_train_rows": args.max_train_rows, "bf16": args.bf16, "use_cpu": True, "seed": 0}
    tuning = {
        "num_train_epochs": args.epochs,
        "learning_rate": 5e-5,
        "warmup_steps": 0.1,
        "per_device_train_batch_size": 32,
        "train_sampling_strategy": "group_by_length",
        "save_strategy": "no",
    }
    settings = {"model": Path(args.model).name, **shared, "fine_tuning": tuning}
    report = json.loads(args.output.read_text()) if args.output.exists() else {"settings": settings, "tasks": {}}
    if report["settings"] != settings:
        parser.error(f"{args.output} was measured with other settings: choose another --output")

    example = runpy.run_path(str(EXAMPLE))
    runs = [*product(args.frozen, ["frozen"]), *product(args.fine_tuned, ["fine_tuned"])]
    for (task, mode), encoder in product(runs, ("vae", "original")):
        metric, flags = TASKS[task]
        figures = report["tasks"].setdefault(task, {"metric": metric})
        if f"{mode}_{encoder}" in figures:
            continue
        files = {"train_file": args.data / task / "train.tsv", "validation_file": args.data / task / "dev.tsv"}
        if metric != "spearman" and "commonest_label" not in figures:
            column = "sentence1" if flags else "sentence"
            train, dev = (load_sentences(path, text_column=column)["label"][:] for path in files.values())
            constant = [Counter(train).most_common(1)[0][0]] * len(dev)
            figures["commonest_label"] = example["metrics"](dev, constant, sorted(set(train)))
        with TemporaryDirectory() as folder:
            options = files | shared | tuning | {"model": args.model, "output_dir": folder, "disable_tqdm": True}
            options |= {"frozen": mode == "frozen", "original_encoder": encoder == "original"}
            with patch.object(sys, "argv", [EXAMPLE.name, *flags, *(f"--{k}={v}" for k, v in options.items())]):
                example["main"]()
            figures[f"{mode}_{encoder}"] = json.loads(Path(folder, "eval_results.json").read_text())
        args.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
