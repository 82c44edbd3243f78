"""The texts that a command is given, in quotes or as a file, checked against its model before any work."""

import os
from argparse import Namespace
from dataclasses import replace

from ..data.inputs import check_fit
from ..data.loading import Row, stream_source
from ..data.spool import Spool, chunked
from ..models.sentences import as_sentences
from ..space import LatentSpace
from ..space.paragraphs import Paragraphs
from . import flags

_CHECKED_AT_ONCE = 1024


def open_space_and_text(args: Namespace, paragraphs: bool = False) -> tuple[LatentSpace, list[str]]:
    space, rows = open_space_and_rows(args, paragraphs)
    return space, [row.text for row in rows]


def open_space_and_rows(
    args: Namespace, paragraphs: bool = False, all_columns: bool = False
) -> tuple[LatentSpace, list[Row] | Spool[Row]]:
    """The rows are read first, since that is quick and loading a model is not. A file's are kept on disk.

    With `paragraphs`, a row may be of any length if each of its sentences fits the model.
    """
    if bool(args.text) == (args.file is not None):
        raise ValueError("Give either sentences or --file.")
    if args.text:
        sentences = as_sentences(args.text)
        if sentences == ["-"]:
            raise ValueError("- is not a sentence. To read standard input, write --file before it.")
        if files := [text for text in sentences if os.path.splitext(text)[1] and os.path.isfile(text)]:
            raise ValueError(f"{files[0]} is a file, not a sentence. To read it, write --file before it.")
        texts = map(str.strip, args.text) if paragraphs else sentences  # a paragraph keeps its line breaks
        return flags.open_space(args), [Row(number, text) for number, text in enumerate(texts, 1)]
    rows = Spool(stream_source(args.file, flags.reader(args, paragraphs=paragraphs, all_columns=all_columns)))
    space, chunks = flags.open_space(args), chunked(rows, _CHECKED_AT_ONCE)
    if paragraphs:
        check_fit(map(_sentences, chunks), args.file, space.processor, space._run.longest_kept, are_split=True)
    else:
        check_fit(chunks, args.file, space.processor, space.processor.max_length)
    return space, rows


def _sentences(rows: list[Row]) -> list[Row]:
    split = Paragraphs([row.text for row in rows])
    return [replace(rows[owner], text=text) for owner, text in zip(split.owners, split.sentences, strict=True)]
