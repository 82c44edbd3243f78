"""Which format a shard is in, and so which reader gets it."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import IO

from .columns import names_the_text
from .delimited import is_csv, looks_like_csv, read_cells
from .hub_datasets import dataset_records
from .json_files import json_document_records, json_lines_records
from .lines import STDIN, open_bytes, read_text, split_lines
from .parquet import parquet_records
from .rows import FENCE, MAX_RECORD, ReadOptions, Record
from .shards import Shard, extension_of
from .tables import table_records
from .workbooks import MAX_WORKBOOK, sheet_records

logger = logging.getLogger(__name__)

Part = tuple[str, str, Iterator[Record]]  # its name, "line" or "row", and its records

_BY_EXTENSION = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_OBJECTS = re.compile(r'\[\s*\{\s*"')
_JSON_START = re.compile(r'\{\s*"[^"\n]*"\s*:|\[\s*"(?:[^"\\\n]|\\.)*+"\s*(,\s*"|\]\s*$)')


def open_parts(shard: Shard, options: ReadOptions) -> Iterator[Part]:
    """The tables of a shard. Only a workbook has more than one."""
    name, extension = str(shard), extension_of(shard.path)
    if shard.dataset is not None:
        yield name, "row", dataset_records(shard.dataset, shard.index, options, name)
        return
    with open_bytes(shard.path) as stream:
        start = stream.peek(8)
        if extension in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
            yield name, "row", parquet_records(_seekable(stream), options, name)
        elif extension in (".xlsx", ".xlsm") or start.startswith(b"PK\x03\x04"):
            yield from ((sheet, "row", records) for sheet, records in sheet_records(_seekable(stream), options, name))
        else:
            yield _of_text(read_text(stream, options.encoding, name), shard, options)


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
    if head and options.names_columns:
        raise ValueError("it is read as plain text, which has no columns. Name it .csv, .tsv or .jsonl.")
    if head and names_the_text(head[:1], options):
        logger.warning(f"{name}: {head[0].strip()!r} is read as a sentence. If it is a header, name the file .csv.")
    elif looks_like_csv(head):
        logger.warning(
            f"{name}: each line is read as a sentence, {head[0][:60]!r} too. If it is a table, name it .csv."
        )
    logger.debug(f"{name}: plain text, with one row a line.")
    records = (
        (number, "" if "```" in line and FENCE.fullmatch(line) else line, None, None)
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
            yield first, text, None, None


def _kind(head: list[str], shard: Shard, options: ReadOptions) -> str:
    """By the extension, or else the content: spreadsheets export tables as .txt, and so does the original Optimus."""
    extension, start = extension_of(shard.path), "\n".join(head).lstrip()
    kind = _BY_EXTENSION.get(extension)
    if kind is not None:
        return "json" if kind == "jsonl" and _OBJECTS.match(start) else kind
    if extension == ".json" or _OBJECTS.match(start) or _JSON_START.match(start):
        return "jsonl" if len(head) > 1 and start.startswith("{") and head[0].rstrip().endswith("}") else "json"
    if 2 * sum("\t" in line.strip() for line in head) > len(head):
        return "tsv"
    lone_header = (shard.path == STDIN or options.text_column) and names_the_text([head[0].strip(' "')], options)
    return "csv" if lone_header or is_csv(head, options) else "text"


def _seekable(stream: io.BufferedReader) -> IO[bytes]:
    """Parquet and xlsx have their index at the end."""
    if stream.seekable():
        return stream
    content = stream.read(MAX_WORKBOOK + 1)
    if len(content) > MAX_WORKBOOK:
        raise ValueError(
            f"piped or gzipped Parquet and xlsx are limited to {MAX_WORKBOOK // 10**6} MB. Pass the file itself."
        )
    return io.BytesIO(content)
