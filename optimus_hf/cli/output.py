"""What a command hands back: lines to print, or a table that a spreadsheet opens without running any of it."""

import csv
import logging
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..saving.atomic import replacing_file
from ..saving.destinations import check_output_file

logger = logging.getLogger(__name__)

_VALUE = re.compile(r"[$€£(.]*\d[\d\s.,:/%)-]*(e[+-]?\d+|[ap]m)?|true|false", re.IGNORECASE)  # a number, date or time


@dataclass
class Result:
    value: Any  # printed with --json
    lines: Iterable[str]  # printed without it
    on_terminal: Iterable[str] | None = None  # printed in place of `lines` where a person reads them

    @classmethod
    def of_sentences(cls, sentences: list[str]) -> "Result":
        """One line each, even if the model wrote a line break."""
        return cls(sentences, [" ".join(sentence.splitlines()) for sentence in sentences])


def add_output_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="F.csv", help="save the results as a table, instead of printing them")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")


def output_path(args: Namespace) -> Path | None:
    """Checked before the work, which may be long."""
    if args.output is None:
        return None
    path = Path(args.output).expanduser()
    if path.suffix.lower() != ".csv":
        raise ValueError(f"--output writes a CSV file, so its name must end in .csv; got {args.output!r}.")
    check_output_file(path, args.overwrite)
    return path


def printed_or_saved(path: Path | None, **columns: list[str]) -> Result:
    """The last column is the command's result. Any others are saved beside it."""
    *_, sentences = columns.values()
    if path is None:
        return Result.of_sentences(sentences)
    write_csv(path, columns)
    logger.info(f"Saved {len(sentences):,} row(s) in {path}.")
    return Result(sentences, [])


def write_csv(path: Path, columns: dict[str, list[str]]) -> None:
    # Excel needs the byte-order mark to read UTF-8. Where it splits at semicolons, the quotes keep a text whole.
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        rows: list[Sequence[str]] = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_as_text, row) for row in rows)


def _as_text(cell: str) -> str:
    formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula or _VALUE.fullmatch(cell.strip()) else cell
