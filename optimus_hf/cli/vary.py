"""`optimus-hf vary`."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path

from ..checks import check_integer, check_number
from ..data.loading import Row
from ..data.spool import Spool
from ..data.writing import ROW_FORMATS, Layout, write_rows
from ..space import LatentSpace
from ..space.variation import shortfall
from . import flags
from .chunks import CHUNK, in_chunks
from .marks import marked_line
from .output import Result, add_output_options, one_line, output_path
from .texts import open_space_and_rows

logger = logging.getLogger(__name__)

_MAX_VARIATIONS = 1000


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser, what=flags.PARAGRAPHS_HELP)
    parser.add_argument("-n", type=int, default=5, help="the most variations of each (default: 5)")
    parser.add_argument("--strength", type=float, help="how far they move, from 0 to 1 (default: chosen for each)")
    saved = "save the rows with all their columns, then a copy for each variation, as .csv, .tsv, .jsonl or .txt"
    add_output_options(parser, "G", saved)
    flags.add_refinement(parser, "on")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    check_integer("-n", args.n, 1, _MAX_VARIATIONS)
    if args.strength is not None:
        check_number("--strength", args.strength, 0, 1)
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args, ROW_FORMATS, "rows of text")
    space, rows = open_space_and_rows(args, paragraphs=True, all_columns=output is not None)

    def work(space: LatentSpace, texts: list[str]) -> list[list[str]]:
        return space.vary(texts, args.n, strength=args.strength, **options)

    layout = None if output is None else Layout(rows)  # refuses a row that cannot be written, before the long work
    size = max(CHUNK // args.n, space.batch_size)
    variations = Spool(in_chunks(work, space, rows, size, "Varying"))
    # For a single chunk, `LatentSpace.vary` has said so.
    if len(rows) > size and (notice := shortfall(variations, args.n)):
        logger.warning(notice)
    if output is not None and layout is not None:
        _save(output, layout, rows, variations, args.n)
        return Result(iter(variations), [])
    marked = ([marked_line(row.text, text) for text in texts] for row, texts in zip(rows, variations, strict=True))
    return Result(iter(variations), _grouped(map(one_line, texts) for texts in variations), _grouped(marked))


def _save(path: Path, layout: Layout, rows: list[Row] | Spool[Row], variations: Spool[list[str]], n: int) -> None:
    new_rows = ((row, text) for row, texts in zip(rows, variations, strict=True) for text in texts)
    write_rows(path, layout, chain(zip(rows, repeat(None)), new_rows))
    new, asked = sum(map(len, variations)), n * len(rows)
    fewer = f", of the {asked:,} asked for," * (new < asked)
    logger.info(f"Saved {len(rows):,} row(s) and {new:,} new one(s){fewer} in {path}.")


def _grouped(groups: Iterable[Iterable[str]]) -> Iterator[str]:
    """An empty line lies between one text's variations and the next's."""
    for index, lines in enumerate(groups):
        yield from [""] * bool(index)
        yield from lines
