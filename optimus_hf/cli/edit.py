"""`optimus-hf edit`."""

import logging
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from torch import Tensor

from ..checks import check_choice, check_number
from ..data.inputs import check_fit
from ..data.loading import ReadOptions, Row, read_rows
from ..models.sentences import tidy
from ..space import LatentSpace
from ..space.paragraphs import Paragraphs
from . import flags
from .marks import marked_line
from .output import Result, add_output_options, output_path, printed_or_saved
from .texts import open_space_and_text

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser, what=flags.PARAGRAPHS_HELP)
    group = parser.add_argument_group("the edit", "Give either --direction or --examples.")
    group.add_argument("--direction", metavar="NAME", help="one that is saved with the model, such as past")
    group.add_argument("--examples", metavar="F", help="a table of sentences before and after the edit, to learn it")
    group.add_argument("--source-column", help="in that table (default: source, or the first of two columns)")
    group.add_argument("--target-column", help="in that table (default: target, or the second of two columns)")
    group.add_argument("--strength", type=float, default=1.0, help="0 reconstructs; more changes more (default: 1)")
    add_output_options(parser)
    flags.add_refinement(parser, "on")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    check_number("--strength", args.strength)
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args)
    examples = _examples(args)
    space, texts = open_space_and_text(args, paragraphs=True)
    direction = _learned(space, examples, args) if examples else _named(space, args.direction)
    written = space.edit(texts, direction, args.strength, **options)
    result = printed_or_saved(output, text=texts, edited=written)
    same = [each for pair in zip(texts, written, strict=True) for each in _unchanged(*pair)]
    if any(same):
        remedy = " They may need no such edit, or a higher --strength." * bool(args.strength)
        logger.warning(f"{sum(same):,} of {len(same):,} sentences did not change.{remedy}")
    if output is None:
        result.on_terminal = map(marked_line, texts, written)
    return result


def _examples(args: Namespace) -> list[Row]:
    if (args.direction is None) == (args.examples is None):
        raise ValueError("Give either --direction with a name such as past, or --examples with a file of pairs.")
    if args.examples is None:
        if args.source_column or args.target_column:
            raise ValueError("--source-column and --target-column apply to --examples. Leave them out.")
        return []
    if args.examples == args.file == "-":
        raise ValueError("Standard input can be read only once. Pass a file to --examples or to --file.")
    options = ReadOptions(args.source_column, encoding=args.encoding, pair_column=args.target_column, examples=True)
    rows = read_rows(args.examples, options)
    if all(row.text == row.pair for row in rows):
        raise ValueError(f"{args.examples}: every target equals its source. Give the targets the edit to be learned.")
    return rows


def _learned(space: LatentSpace, examples: list[Row], args: Namespace) -> Tensor:
    targets = [replace(row, text=row.pair or "") for row in examples]
    check_fit([examples, targets], args.examples, space.processor, space.processor.max_length, are_split=True)
    return space.direction([row.text for row in examples], [row.text for row in targets], condition=args.condition)


def _named(space: LatentSpace, name: str) -> str:
    if not space.directions:
        raise ValueError(f"This model has no saved directions, so no {name!r}. Pass a file of pairs to --examples.")
    check_choice("--direction", name, space.directions)
    return name


def _unchanged(text: str, written: str) -> list[bool]:
    """For each sentence of `text`, whether it came back as it was."""
    before, after = (list(map(tidy, Paragraphs([each]).sentences)) for each in (text, written))
    return list(map(str.__eq__, before, after)) if len(before) == len(after) else [False] * len(before)
