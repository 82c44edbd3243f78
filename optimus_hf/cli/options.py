"""Flags that several commands share, each group with the function that reads it."""

import logging
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from ..checkpoints.loading import DTYPES
from ..checks import check_integer, check_number, check_positive, check_seed
from ..data.loading import Row, read_rows
from ..models.sentences import as_sentences
from ..space import LatentSpace

logger = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_k", "top_p")


def add_model_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help="a trained model: a folder or a Hub id")
    group.add_argument("--device", help="such as cpu or cuda:1 (default: the accelerator, if there is one)")
    group.add_argument("--dtype", choices=DTYPES, default="float32", help="default: float32")
    group.add_argument("--batch-size", type=int, default=64, help="default: 64")


def open_space(args: Namespace) -> LatentSpace:
    return LatentSpace.from_pretrained(args.model, device=args.device, dtype=args.dtype, batch_size=args.batch_size)


def add_decoding_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("decoding", "Greedy, unless --temperature, --top-k or --top-p asks for sampling.")
    group.add_argument("--temperature", type=float, help="above 0; lower is closer to greedy")
    group.add_argument("--top-k", type=int, help="sample among this many likeliest tokens")
    group.add_argument("--top-p", type=float, help="sample among the likeliest tokens that hold this probability")
    group.add_argument("--num-beams", type=int, help="beam search of this width")
    group.add_argument("--repetition-penalty", type=float, help="above 1 discourages repeats")
    group.add_argument("--max-new-tokens", type=int, help="the longest sentence to write, in tokens")
    group.add_argument("--seed", type=int, help="makes random choices repeatable")


def decoding_options(args: Namespace) -> dict[str, Any]:
    checks: dict[str, Any] = {
        "temperature": check_positive,
        "top_k": lambda flag, value: check_integer(flag, value, 0),
        "top_p": lambda flag, value: check_number(flag, value, 0, 1),
        "num_beams": lambda flag, value: check_integer(flag, value, 1, 1000),
        "repetition_penalty": check_positive,
        "max_new_tokens": check_integer,
        "seed": lambda flag, value: check_seed(value),
    }
    options = {name: getattr(args, name) for name in checks if getattr(args, name) is not None}
    for name, value in options.items():
        checks[name](flag_of(name), value)
    return {**options, "do_sample": True} if options.keys() & _SAMPLING else options


def add_file_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--text-column", help="the column or JSON key of the sentences (default: text or sentence)")
    group.add_argument("--label-column", help="the column or JSON key of the labels (default: label, if there is one)")
    group.add_argument("--encoding", help="default: UTF-8, UTF-16 or Windows-1252, whichever fits")


def read_file(path: str, args: Namespace) -> list[Row]:
    return read_rows(path, args.text_column, args.label_column, args.encoding)


def fitting_rows(rows: list[Row], source: str, processor: Any, drop_long: bool | None) -> list[Row]:
    """The rows that the model can read whole. `drop_long` is `None` for a command without that flag."""
    lengths = processor.count_tokens([row.text for row in rows])
    fitting = [row for row, length in zip(rows, lengths, strict=True) if length <= processor.max_length]
    if len(fitting) == len(rows):
        return rows
    first = next(row for row, length in zip(rows, lengths, strict=True) if length > processor.max_length)
    problem = (
        f"{source}: {len(rows) - len(fitting):,} row(s) too long for the model's {processor.max_length} tokens, "
        f"the first on line {first.line:,} ({first.text[:30]!r}…)."
    )
    if drop_long and fitting:
        logger.warning(f"{problem} They are left out.")
        return fitting
    alternative = ", or pass --drop-long to leave them out" if drop_long is False and fitting else ""
    raise ValueError(f"{problem} Split such rows into sentences{alternative}.")


def add_text_options(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT", help="sentences, each in quotes")
    parser.add_argument("--file", help="read the sentences from a text, CSV, TSV or JSON Lines file instead")
    add_file_options(parser)


def open_space_and_text(args: Namespace) -> tuple[LatentSpace, list[str]]:
    """The sentences are read first, since that is quick and loading a model is not."""
    if bool(args.text) == (args.file is not None):
        raise ValueError("Give either sentences or --file.")
    if args.text:
        sentences = as_sentences(args.text)
        if files := [text for text in sentences if os.path.splitext(text)[1] and os.path.isfile(text)]:
            raise ValueError(f"{files[0]} is a file, not a sentence. To read it, write --file before it.")
        return open_space(args), sentences
    rows = read_file(args.file, args)
    space = open_space(args)
    return space, [row.text for row in fitting_rows(rows, args.file, space.processor, drop_long=None)]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
