"""What a command hands back: lines to print, or a file."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.writing import write_csv
from ..saving.destinations import check_output_file

logger = logging.getLogger(__name__)


@dataclass
class Result:
    value: Any  # printed with --json; an iterator, as a list
    lines: Iterable[str]  # printed without it
    on_terminal: Iterable[str] | None = None  # printed in place of `lines` where a person reads them

    @classmethod
    def of_sentences(cls, sentences: list[str]) -> "Result":
        return cls(sentences, list(map(one_line, sentences)))


def one_line(text: str) -> str:
    """A result takes one line, even if it is a paragraph or the model wrote a line break."""
    return " ".join(text.splitlines())


def add_output_options(
    parser: ArgumentParser, metavar: str = "F.csv", what: str = "save the results as a table, instead of printing them"
) -> None:
    parser.add_argument("--output", metavar=metavar, help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")


def output_path(args: Namespace, suffixes: Sequence[str] = (".csv",), what: str = "a CSV file") -> Path | None:
    """Checked before the work, which may be long."""
    if args.output is None:
        return None
    path = Path(args.output).expanduser()
    if path.suffix.lower() not in suffixes:
        raise ValueError(
            f"--output writes {what}, so its name must end in {' or '.join(suffixes)}; got {args.output!r}."
        )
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
