"""Redraw the docs' tables and plots from benchmarks/results, or draw the same from your own results.

    python -m benchmarks.redraw
    python -m benchmarks.redraw my-results --output-dir report

It reads the results of each run of examples/paper, at any depth, and files named as those in benchmarks/results.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from . import jobs, models, paths, recurrent, scale, speed, studies, tasks, wording
from .markdown import plain

ROOT = Path(__file__).parents[2]
RESULTS, PAGE, IMAGES = ROOT / "benchmarks/results", ROOT / "docs/results.md", ROOT / "docs/images"
_PARTS = jobs, models, paths, recurrent, scale, speed, tasks, wording
_DRAWINGS = {name: drawing for part in _PARTS for name, drawing in part.DRAWINGS.items()}
_PLACE = re.compile(r"(?<=<!-- table: )(\S+) -->\n.*?(?=<!-- /table -->)", re.DOTALL)


def draw(folders: list[Path]) -> tuple[dict[str, str], dict[str, Any]]:
    """The tables, as Markdown, and the plots, each by name."""
    runs, drawings = {}, {}
    for file in sorted({file for folder in folders for file in folder.rglob("*.json")}):
        try:
            if file.stem in _DRAWINGS:
                drawings[str(file)] = list(_DRAWINGS[file.stem](json.loads(file.read_bytes())).items())
            elif run := _read_run(file):
                studies.draw({file: run})
                runs[file] = run
        except (ArithmeticError, AttributeError, LookupError, OSError, StopIteration, TypeError, ValueError) as error:
            raise SystemExit(f"error: {file} is not as the scripts write it: {error!r}") from None
    drawings["a study of that name"] = studies.draw(runs)

    tables, plots, sources = {}, {}, {}
    for source, drawn in drawings.items():
        for name, each in drawn:
            kind = tables if isinstance(each, str) else plots
            if name in kind:
                raise SystemExit(f"error: {sources[name]} and {source} would both fill '{name}'. Give one.")
            kind[name], sources[name] = each, source
    return tables, plots


def _read_run(file: Path) -> studies.Run | None:
    """The run that a file holds, whatever its name. A model's folder has many other JSON files."""
    content = file.read_bytes()
    if file.stem != "results" and b'"figures"' not in content:
        return None
    found = json.loads(content)
    if isinstance(found, dict) and isinstance(found.get("figures"), dict):
        return found
    if file.stem == "results":
        print(f"Skipped {file}, which is not a run of examples/paper.", file=sys.stderr)
    return None


def filled(page: str, tables: dict[str, str]) -> str:
    return _PLACE.sub(lambda place: f"{place[1]} -->\n{tables[place[1]]}\n", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help="your results; add benchmarks/results/paper for our runs")
    parser.add_argument("--output-dir", type=Path, help="a new folder, for tables.md and the plots")
    args = parser.parse_args()
    if args.folders and not args.output_dir:
        parser.error("your own results need an --output-dir")
    if args.output_dir and args.output_dir.exists():
        parser.error(f"{args.output_dir} exists: choose another --output-dir")
    for folder in args.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    tables, plots = draw(args.folders or [RESULTS])
    if not tables and not plots:
        parser.error(f"these folders hold no run of examples/paper, and no JSON file named {', '.join(_DRAWINGS)}")

    if args.output_dir:
        args.output_dir.mkdir(parents=True)
        sections = [f"## {plain(name)}\n\n{table}\n" for name, table in tables.items()]
        (args.output_dir / "tables.md").write_text("\n".join(sections), "utf-8")
    else:
        PAGE.write_text(filled(PAGE.read_text("utf-8"), tables), "utf-8")
    for name, figure in plots.items():
        figure.savefig((args.output_dir or IMAGES) / f"{name}.png")
    print(f"Drew in {args.output_dir or PAGE.parent}: {', '.join([*tables, *(f'{name}.png' for name in plots)])}.")


if __name__ == "__main__":
    main()
