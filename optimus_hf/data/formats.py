"""Which format a shard is in, and so which reader gets it."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import IO

import regex  # for possessive quantifiers, which Python 3.10 lacks

from .columns import names_the_text
from .delimited import is_csv, read_cells
from .hub_datasets import dataset_records
from .json_files import json_document_records, json_lines_records
from .lines import GZIP, STDIN, open_bytes, read_blocks, read_text, split_lines
from .parquet import parquet_records
from .rows import FENCE, MAX_RECORD, Part, ReadOptions, Record
from .shards import Shard, extension_of
from .tables import table_records
from .workbooks import MAX_WORKBOOK, sheet_records

logger = logging.getLogger(__name__)

_BY_EXTENSION = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_JSON_START = regex.compile(r'\s*((\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"(?:[^"\\\n]|\\.)*+"\s*(,\s*"|\]\s*$))')


def open_parts(shard: Shard, options: ReadOptions) -> Iterator[Part]:
    """The tables of a shard. Only a workbook has more than one."""
    name, extension = str(shard), extension_of(shard.path)
    if shard.dataset is not None:
        yield name, "row", dataset_records(shard.dataset, shard.index, options, name)
        return
    with open_bytes(shard.path) as stream:
        blocks = chain([start := next(rest := read_blocks(stream))], rest)
        if extension in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
            yield name, "row", parquet_records(_seekable(stream, blocks), options, name)
        elif extension in (".xlsx", ".xlsm") or start.startswith(b"PK\x03\x04"):
            yield from sheet_records(_seekable(stream, blocks), options, name)
        else:
            yield _of_text(read_text(blocks, options.encoding, name), shard, options)


def _of_text(blocks: Iterator[str], shard: Shard, options: ReadOptions) -> Part:
    name, first = str(shard), next(blocks)
    blocks = chain([first], blocks)
    filled = (match[0] for match in re.finditer(r"[^\n]+", first))
    head = list(islice((line for line in filled if line.strip(" \t,;") and not FENCE.fullmatch(line)), 1000))
    kind = _kind(head, shard, options) if head else "text"
    if kind == "json":
        return name, "row", json_document_records(blocks, options, name)
    lines = split_lines(blocks)
    if kind == "jsonl":
        return name, "line", json_lines_records(lines, options, name)
    if kind != "text":
        grid = read_cells(lines, head, "\t" if kind == "tsv" else ",", options, name)
        return name, "line", table_records(grid, options, name)
    if head and options.examples:
        raise ValueError("it is read as plain text. Put a tab between each source and its target, or name it .csv.")
    if head and options.names_columns:
        raise ValueError("it is read as plain text, which has no columns. Name it .csv, .tsv or .jsonl.")
    if head and names_the_text(head[:1], options):
        logger.warning(f"{name}: {head[0].strip()!r} is read as a sentence. If it is a header, name the file .csv.")
    elif _JSON_START.match(first):
        logger.warning(f"{name}: each line is read as a sentence. If it is JSON, name it .json or .jsonl.")
    logger.debug(f"{name}: plain text, with one row a line.")
    records = (
        (number, "" if "```" in line and FENCE.fullmatch(line) else line, None, None, None)
        for number, line in enumerate(lines, 1)
    )
    return name, "line", _paragraphs(records) if options.wrapped else records


def _paragraphs(lines: Iterator[Record]) -> Iterator[Record]:
    for filled, group in groupby(lines, lambda record: bool(record[1].strip())):
        first, text = 0, ""
        for number, line, *_ in group:
            first, text = first or number, f"{text} {line}"
            if len(text) > MAX_RECORD:
                raise ValueError(f"no empty line ends the paragraph on line {first:,} in 1 MB. Leave out --join-lines.")
        if filled:
            yield first, text, None, None, None


def _kind(head: list[str], shard: Shard, options: ReadOptions) -> str:
    """By the extension. A .txt may be a table too: spreadsheets export them so, and so does the original Optimus."""
    extension, start = extension_of(shard.path), "\n".join(head).lstrip()
    kind = _BY_EXTENSION.get(extension)
    if kind is None and _JSON_START.match(start):
        kind = "text" if extension in (".txt", ".text") else "json"
    if kind == "json" and len(head) > 1 and start.startswith("{") and head[0].rstrip().endswith("}"):
        return "jsonl"
    if kind is not None:
        return "json" if kind == "jsonl" and re.match(r"\[\s*\{", start) else kind
    if 2 * sum("\t" in line.strip() for line in head) > len(head):
        return "tsv"
    lone_header = (shard.path == STDIN or options.text_column) and names_the_text([head[0].strip(' "')], options)
    return "csv" if lone_header or is_csv(head, options, str(shard)) else "text"


def _seekable(stream: IO[bytes], blocks: Iterator[bytes]) -> IO[bytes]:
    """Parquet and xlsx have their index at the end."""
    if stream.seekable():
        place, _ = stream.tell(), stream.seek(0)
        if stream.read(2) != GZIP:
            return stream
        stream.seek(place)
    content = io.BytesIO()
    for block in blocks:
        if content.tell() + content.write(block) > MAX_WORKBOOK:
            raise ValueError(f"piped or gzipped, it is limited to {MAX_WORKBOOK // 10**6} MB. Pass the file itself.")
    return content
