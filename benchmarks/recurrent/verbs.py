"""The share of conversions that a CVAE gets right to the letter, for each pair of a model and a table of verbs.

python -m benchmarks.recurrent.verbs run/held-out tables/test.txt english-tenses commonest.txt > verbs.json
"""

import argparse
import json
from pathlib import Path

from optimus_hf import LatentSpace, evaluate_forms
from optimus_hf.data.forms import read_forms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", nargs="+", metavar="MODEL TABLE")
    pairs = parser.parse_args().pairs
    if len(pairs) % 2:
        parser.error("give a table after each model")
    rows = []
    for model, file in zip(pairs[::2], pairs[1::2], strict=True):
        space, table = LatentSpace.from_pretrained(model), read_forms(file, header=False).rows
        found = evaluate_forms(space.model, space.processor, table, batch_size=512)
        rows.append({"model": Path(model).name, "table": Path(file).name, "verbs": len(table), **found})
    print(json.dumps({"rows": rows}, indent=1))


if __name__ == "__main__":
    main()
