"""Redraw the docs' tables and plots from benchmarks/results, or draw the same from your own results.

    python -m benchmarks.redraw
    python -m benchmarks.redraw my-results --output-dir report

It reads the results.json of each run of examples/paper, at any depth, and files named as those in benchmarks/results.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from . import models, recurrent, speed, studies, tasks
from .markdown import plain

ROOT = Path(__file__).parents[2]
RESULTS, DOCS = ROOT / "benchmarks/results", ROOT / "docs"
_DRAWINGS = models.DRAWINGS | speed.DRAWINGS | tasks.DRAWINGS | recurrent.DRAWINGS
_PLACE = re.compile(r"(?<=<!-- table: )(\S+) -->\n.*?(?=<!-- /table -->)", re.DOTALL)


def draw(folders: list[Path]) -> tuple[dict[str, str], dict[str, Any]]:
    """The tables, as Markdown, and the plots, each by name."""
    tables, plots, runs, sources = {}, {}, [], {}
    for file in sorted({file for folder in folders for file in folder.rglob("*.json")}):
        try:
            if file.stem in _DRAWINGS:
                if sources.setdefault(file.stem, file) != file:
                    raise SystemExit(f"error: {sources[file.stem]} and {file} would fill the same table. Give one.")
                for name, drawn in _DRAWINGS[file.stem](json.loads(file.read_bytes())).items():
                    (tables if isinstance(drawn, str) else plots)[name] = drawn
            elif file.stem == "results" or file.parent.name == "paper":
                runs.append(studies.checked(json.loads(file.read_bytes())))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise SystemExit(f"error: {file} is not as the scripts write it: {error!r}") from None
    return tables | studies.tables(runs), plots | studies.plots(runs)


def filled(page: str, tables: dict[str, str]) -> str:
    return _PLACE.sub(lambda place: f"{place[1]} -->\n{tables[place[1]]}\n", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help="your results; add benchmarks/results to compare")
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
    if not tables:
        parser.error("these folders hold no results")

    if args.output_dir:
        args.output_dir.mkdir(parents=True)
        sections = [f"## {plain(name)}\n\n{table}\n" for name, table in tables.items()]
        (args.output_dir / "tables.md").write_text("\n".join(sections), "utf-8")
    else:
        for page in DOCS.glob("*.md"):
            page.write_text(filled(page.read_text("utf-8"), tables), "utf-8")
    for name, figure in plots.items():
        figure.savefig((args.output_dir or DOCS) / f"{name}.png")
    print(f"Drew {len(tables)} tables and {len(plots)} plots in {args.output_dir or DOCS}.")


if __name__ == "__main__":
    main()
