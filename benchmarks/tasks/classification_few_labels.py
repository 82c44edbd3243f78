"""The few-label curve and its two pictures: examples/tasks/run_few_labels.py, with its settings recorded.

python benchmarks/tasks/classification_few_labels.py train.tsv test.tsv --model my-vae --output-dir out
"""

import argparse
import json
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/tasks/run_few_labels.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("test_file")
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--model", nargs="+", required=True)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 5, 10, 25, 50, 100, 500, 1000, 2000, 10_000])
    parser.add_argument("--pool", type=int, default=15_000)
    parser.add_argument("--dtype", default="float32")
    args = parser.parse_args()
    settings = {"trials": 10, "pool": args.pool, "dtype": args.dtype, "seed": 0}
    runpy.run_path(str(EXAMPLE))["run"](
        argparse.Namespace(**vars(args) | settings, text_column=None, label_column=None)
    )
    curves = json.loads((args.output_dir / "curves.json").read_text())
    report = {"settings": settings, "accuracy": {Path(name).name: curve for name, curve in curves.items()}}
    (args.output_dir / "few_labels.json").write_text(json.dumps(report) + "\n")


if __name__ == "__main__":
    main()
