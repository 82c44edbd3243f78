"""`optimus-hf preview`."""

from argparse import ArgumentParser, Namespace

from .options import add_file_options, read_file
from .result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_file_options(parser)


def run(args: Namespace) -> Result:
    rows = read_file(args.file, args)
    value = [{"text": row.text} | ({} if row.label is None else {"label": row.label}) for row in rows]
    return Result(value, [f"{row.place}: {row.text!r}" for row in rows[:10]])
