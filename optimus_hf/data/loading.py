"""The one reader of users' sentences: a source -> shards -> rows of tidy text, each with its place and label."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ..models.sentences import tidy
from .formats import open_parts
from .rows import MAX_RECORD, ReadOptions, Record, Row, too_long
from .shards import Shard, find_shards

__all__ = ["ReadOptions", "Row", "Shard", "find_shards", "read_rows", "stream_rows", "stream_source"]

logger = logging.getLogger(__name__)

_DEFAULTS = ReadOptions()
_JUDGED_ROWS = 100  # for whether they are paragraphs
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_SENTENCE_BREAK = re.compile(r"\w{3}[.!?][\"”’)]? [\"“‘(]?[A-ZÀ-ÞА-Я]| [.!?] \w|[。！？].")


def read_rows(source: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> list[Row]:
    """All the rows of a file, a folder, a glob, standard input ("-") or a Hub dataset, in order."""
    return list(stream_source(source, options))


def stream_source(source: str | os.PathLike[str], options: ReadOptions) -> Iterator[Row]:
    """The rows of each shard in turn. A source with none at all is refused."""
    shards, row = find_shards(source, options), None
    rows = (row for shard in shards for row in stream_rows(shard, options))
    for row in rows if options.documents else _with_one_spelling(rows):
        yield row
    if row is None:
        name = shards[0] if len(shards) == 1 else source
        if options.examples:
            raise ValueError(f"{name} holds no pairs. Give it a source and a target in each row.")
        raise ValueError(f"{name} holds no sentences. Give it one sentence for each line or row.")


def stream_rows(shard: Shard, options: ReadOptions) -> Iterator[Row]:
    """The rows of one shard, as they are read. What was skipped is logged at its end."""
    name = str(shard)
    try:
        for name, unit, records in open_parts(shard, options):
            rows = _rows(records, name, unit, options)
            yield from rows if options.documents or options.paragraphs or options.has_pairs else _with_hint(rows)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except OSError as error:
        raise ValueError(f"{name} cannot be read ({error.strerror or error}). Check the file.") from None


def _rows(records: Iterator[Record], name: str, unit: str, options: ReadOptions) -> Iterator[Row]:
    clean = _tidy_paragraphs if options.wrapped else _tidy_lines if options.documents else tidy
    kept = empty = unlabelled = first_empty = first_unlabelled = 0
    for line, text, label, pair, columns in records:
        label = label and clean(label)
        try:
            if len(f"{text}{label or ''}{pair or ''}".encode()) > MAX_RECORD:
                raise too_long(f"{unit} {line:,}")
        except UnicodeEncodeError:
            raise ValueError(f"{unit} {line:,} holds half a character, such as a cut emoji. Remove it.") from None
        text, pair = text and clean(text), pair and clean(pair)
        if not text or (not pair and options.has_pairs):
            empty, first_empty = empty + 1, first_empty or line
            continue
        if not label:
            unlabelled, first_unlabelled = unlabelled + 1, first_unlabelled or line
        kept += 1
        yield Row(line, text, label or None, name, unit, pair or None, columns)
    if empty:
        logger.warning(f"{name}: skipped {empty:,} row(s) with no text, the first on {unit} {first_empty:,}.")
    if 0 < unlabelled < kept:
        logger.warning(f"{name}: {unlabelled:,} row(s) have no label, the first on {unit} {first_unlabelled:,}.")


def _with_one_spelling(rows: Iterator[Row]) -> Iterator[Row]:
    """Labels that differ only as Pos and pos do, or 1 and 1.0, are spelt as the first of them."""
    firsts: dict[str, str] = {}
    spelt: dict[str | None, str | None] = {None: None}
    for row in rows:
        if row.label and row.label not in spelt:
            spelt[row.label] = first = firsts.setdefault(_WHOLE_NUMBER.sub(r"\1", row.label).casefold(), row.label)
            if first != row.label:
                logger.warning(f"{row.place}: the label {row.label!r} is read as {first!r}, which came before it.")
        yield row if spelt[row.label] == row.label else replace(row, label=spelt[row.label])


def _with_hint(rows: Iterator[Row]) -> Iterator[Row]:
    count = paragraphs = 0
    for count, row in enumerate(rows, 1):
        paragraphs += len(_SENTENCE_BREAK.findall(row.text[:2000])) >= (1 if len(row.text) > 300 else 2)
        yield row
        if count == _JUDGED_ROWS:
            break
    if 2 * paragraphs > count:
        logger.warning(
            f"{row.source} seems to hold paragraphs, and a model reads one sentence at a time. To split it into "
            "sentences, run: optimus-hf split FILE --output-dir D"
        )
    yield from rows


def _tidy_lines(text: str) -> str:
    return "\n".join(map(tidy, text.splitlines())).strip()


def _tidy_paragraphs(text: str) -> str:
    return "\n".join(map(tidy, _tidy_lines(text).split("\n\n"))).strip()
