"""JSON Lines, and single JSON documents."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from .columns import choose_columns, listed, names_the_text, no_text_column
from .rows import FENCE, ReadOptions, Record
from .tables import table_records
from .values import as_text, record_of

_MAX_DOCUMENT = 50_000_000
_RULE = 'Each record must be one JSON object, such as {"text": "A dog runs."}.'
# Numbers stay as written. NaN is how pandas writes a missing value.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)
_TYPED_DECODER = json.JSONDecoder(parse_constant=lambda name: None)  # for rows that are to be written out again


def json_lines_records(lines: Iterable[str], options: ReadOptions, name: str) -> Iterator[Record]:
    def parsed(number: int, line: str) -> Any:
        if not line.strip() or FENCE.fullmatch(line):
            return None
        try:
            return _decoder(options).decode(line.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            raise ValueError(f"line {number:,} is not valid JSON. {_RULE}") from None

    return _of_objects((parsed(*pair) for pair in enumerate(lines, 1)), options, name, "line")


def json_document_records(blocks: Iterable[str], options: ReadOptions, name: str) -> Iterator[Record]:
    text = ""
    for block in blocks:
        text += block
        if len(text) > _MAX_DOCUMENT:
            raise ValueError(
                f"it is longer than the limit of {_MAX_DOCUMENT // 10**6} MB for a JSON document. Save it as JSON "
                "Lines, with at most 1 MB a record."
            )
    try:
        items = _items(_decoder(options).decode(FENCE.sub("", text) if "```" in text else text), options)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno:,} is not valid JSON ({error.msg}, column {error.colno:,}). Correct it."
        ) from None
    except RecursionError:
        raise ValueError(f"it is nested too deeply. {_RULE}") from None
    if all(isinstance(item, list) for item in items):
        return table_records(enumerate(([*map(as_text, item)] for item in items), 1), options, name, "row")
    if all(isinstance(item, str | None) for item in items):
        items = [{"text": item} for item in items]
    return _of_objects(items, options, name, "row")


def _decoder(options: ReadOptions) -> json.JSONDecoder:
    return _TYPED_DECODER if options.all_columns else _DECODER


def _items(document: Any, options: ReadOptions) -> list[Any]:
    """The rows of a list, of columns, of an object that wraps a list, or of any layout that pandas writes."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise ValueError(f"it holds neither a list nor an object. {_RULE}")
    if names_the_text(list(document), options):
        return _of_columns(document, options)
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if len(lists) == 1 and not isinstance((items := next(iter(lists.values())))[0], str):
        return items
    if len(lists) > 1 and all(isinstance(value[0], dict) for value in lists.values()):
        raise ValueError(f"it holds several lists of records: {listed(list(lists))}. Save each in a file of its own.")
    if all(isinstance(value, dict) and names_the_text(list(value), options) for value in document.values()):
        return list(document.values())
    return _of_columns(document, options)


def _of_columns(document: dict[str, Any], options: ReadOptions) -> list[Any]:
    names = [list(document)[index] for index in choose_columns(list(document), options) if index is not None]
    if not isinstance(texts := document[names[0]], list | dict):
        for key, items in document.items():
            if isinstance(items, list) and any(isinstance(i, dict) and names_the_text([*i], options) for i in items):
                raise ValueError(f"it has a text of its own, and texts under {key!r}. Save only those to be read.")
        return [document]
    if isinstance(texts, list) and any(isinstance(item, dict) for item in texts):
        return texts  # {"sentences": [{"text": ...}]}
    if options.all_columns:
        alike = [name for name, column in document.items() if type(column) is type(texts) and len(column) == len(texts)]
        names = [name for name in document if name in names + alike]
    import pandas  # slow to import

    try:
        return pandas.DataFrame({name: document[name] for name in names}, dtype=object).to_dict("records")
    except ValueError:
        raise ValueError("its text and its labels differ in number. Give each text one label.") from None


def _of_objects(items: Iterable[Any], options: ReadOptions, name: str, unit: str) -> Iterator[Record]:
    names = None
    for number, item in enumerate(items, 1):
        if item is None or item == {}:
            yield number, "", None, None, None
            continue
        if not isinstance(item, dict):
            raise ValueError(f"{unit} {number:,} is not an object. {_RULE}")
        if (keys := list(item)) != names:
            try:
                positions = choose_columns(keys, options, name if names is None else None)
                if names is not None and not names_the_text(keys, options):  # a lone key must be the same throughout
                    if options.examples:
                        raise no_text_column(keys, options)
                    raise ValueError(f"its key is {listed(keys)}, unlike those before it. Call the text 'text'.")
            except ValueError as error:
                raise ValueError(f"{unit} {number:,}: {error}") from None
            names, chosen = keys, [None if index is None else keys[index] for index in positions]
        yield record_of(unit, number, item, chosen, options.all_columns)
