"""Users' files -> rows of text, each with its line number and an optional label."""

import json
import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from .tables import Record, choose_columns, find_header, read_table

logger = logging.getLogger(__name__)

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_UNREAD = (".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".gz", ".zip", ".pdf", ".docx", ".rtf")
_FORMATS = "Save it as text with one sentence a line, CSV, TSV or JSON Lines."


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    split: str | None = None
    dataset_config: str | None = None
    documents: bool = False


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    label: str | None = None
    source: str = ""

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line:,}".removeprefix(", ")


@dataclass(frozen=True)
class Shard:
    name: str
    repeatable: bool = True

    def __str__(self) -> str:
        return self.name


def find_shards(source: str | os.PathLike[str], options: ReadOptions) -> list[Shard]:
    path = Path(source).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the path.")
    return [Shard(str(file)) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def stream_rows(shard: Shard, options: ReadOptions) -> Iterator[Row]:
    yield from _read(shard.name, options.text_column, options.label_column, options.encoding)


def read_rows(source: str | os.PathLike[str], options: ReadOptions = ReadOptions()) -> list[Row]:  # noqa: B008
    return [row for shard in find_shards(source, options) for row in stream_rows(shard, options)]


def _read(path: str | Path, text_column: str | None, label_column: str | None, encoding: str | None) -> list[Row]:
    """The sentences of a file, in order. Its extension gives the format; an unknown one means plain text."""
    path = Path(path).expanduser()
    lines = read_lines(path, encoding)
    suffix = _format_of(path, lines, text_column)
    try:
        if suffix in _JSON_LINES:
            records = list(_json_records(lines, text_column, label_column))
        elif suffix in _TABLES:
            records = list(read_table(lines, _TABLES[suffix], text_column, label_column))
        elif text_column or label_column:
            raise ValueError("it is read as plain text, which has no columns. Name it .csv, .tsv or .jsonl.")
        else:
            records = [(number, line, None) for number, line in enumerate(lines, 1)]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

    rows = [Row(line, _tidy(text), _tidy(label or "") or None, str(path)) for line, text, label in records]
    kept, empty = [row for row in rows if row.text], [row for row in rows if not row.text]
    if not kept:
        raise ValueError(f"{path} holds no sentences. Give it one sentence for each line or row.")
    if empty:
        logger.warning(f"{path}: skipped {len(empty):,} row(s) with no text, the first on line {empty[0].line:,}.")
    return kept


def read_lines(path: Path, encoding: str | None) -> list[str]:
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Pass one file of sentences.")
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() in _UNREAD:
        raise ValueError(f"{path}: {path.suffix} files are not read. {_FORMATS}")
    text = _decode(path, encoding)
    if "\0" in text:
        raise ValueError(f"{path} is not text, or needs --encoding. {_FORMATS}")
    return re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff").rstrip("\r\n"))


def _decode(path: Path, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return path.read_bytes().decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding} ({error}). Choose another --encoding.") from None
    # Left free, the detector takes short Western text for one of dozens of rarer code pages, or for noise.
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False, threshold=10
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # best() misreads "£5" in UTF-8
    if match is None:
        raise ValueError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Name its --encoding. If it is not text: {_FORMATS}"
        )
    if match.encoding == "cp1252" and (example := re.search(r".{0,20}[^\x00-\x7f].{0,20}", str(match))):
        logger.warning(
            f"{path} is not UTF-8, and was read as Windows-1252, as in {example[0].strip()!r}. "
            "If that looks wrong, name its --encoding."
        )
    return str(match)


def _format_of(path: Path, lines: list[str], text_column: str | None) -> str:
    """The extension that fits the content. Spreadsheets export tables as .txt, and so does the original Optimus."""
    if path.suffix.lower() in (*_JSON_LINES, *_TABLES):
        return path.suffix.lower()
    filled = [line for line in lines[:1000] if line.strip()]
    if filled and all(re.fullmatch(r'\s*\{\s*".*\}\s*', line) for line in filled):
        return ".jsonl"
    if 2 * sum("\t" in line.strip() for line in filled) > len(filled):
        return ".tsv"
    has_header = (
        filled and re.fullmatch(r"\S+[,;]\S+", filled[0].strip()) and find_header(filled[:1], ",;", text_column)
    )
    return ".csv" if has_header else ".txt"


def _json_records(lines: list[str], text_column: str | None, label_column: str | None) -> Iterator[Record]:
    rule = 'Each line must be one JSON object, such as {"text": "A dog runs."}.'
    for number, line in enumerate(lines, 1):
        if not line.strip():
            yield number, "", None
            continue
        try:
            # Numbers stay as written. NaN is how pandas writes a missing value.
            value = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda name: None)
        except (ValueError, RecursionError):
            raise ValueError(f"line {number:,} is not valid JSON. {rule}") from None
        if not isinstance(value, dict):
            raise ValueError(f"line {number:,} is not an object. {rule}")
        try:
            text_index, label_index = choose_columns(list(value), text_column, label_column)
        except ValueError as error:
            raise ValueError(f"line {number:,}: {error}") from None
        cells = list(value.values())
        text, label = cells[text_index], None if label_index is None else cells[label_index]
        if not isinstance(text, str | None):
            raise ValueError(f"on line {number:,} the text is a {type(text).__name__}. Make it a string.")
        yield number, text or "", label if isinstance(label, str | None) else json.dumps(label)


def _tidy(text: str) -> str:
    """One space between words, and one way of writing each accented letter."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", "").split()))
