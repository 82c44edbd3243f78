"""Parquet files, a few rows at a time."""

import json
from collections.abc import Iterator
from typing import IO, Any

from .columns import choose_columns
from .rows import MAX_RECORD, ReadOptions, Record, check_expansion, too_long
from .values import batch_records


def parquet_records(stream: IO[bytes], options: ReadOptions, name: str) -> Iterator[Record]:
    import pyarrow.parquet  # slow to import

    try:
        # Without a buffer's size, a whole row group is read at once.
        file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = [column for column in file.schema_arrow.names if not column.startswith("__index_level_")]
        chosen = [None if index is None else names[index] for index in choose_columns(names, options, name)]
        wanted = names if options.all_columns else [column for column in dict.fromkeys(chosen) if column is not None]
        _check_sizes(file.metadata, wanted)
        batches = (batch.to_pydict() for batch in file.iter_batches(128, columns=wanted, use_threads=False))
        classes = _classes(file.schema_arrow.metadata or {}, chosen[1])
        yield from batch_records(batches, chosen, classes, options.all_columns)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"it is not a whole Parquet file ({str(error)[:200]!r}). Copy or save it again.") from None


def _check_sizes(metadata: Any, columns: list[str]) -> None:
    """Refuses what would fill the memory before a row of it could be measured."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema.split(".")[0] in columns or chunk.path_in_schema in columns:
                # Beside its value, a chunk has headers and statistics.
                if chunk.total_uncompressed_size > MAX_RECORD * (group.num_rows + 1):
                    raise too_long("a row")
                remedy = "If it is sound, and no record is over 1 MB, save it without compression."
                check_expansion(chunk.total_compressed_size, chunk.total_uncompressed_size, remedy)


def _classes(metadata: dict[bytes, bytes], label: str | None) -> list[str] | None:
    """The names of the labels, if `datasets` wrote the file."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return features[label].get("names") if isinstance(features.get(label), dict) else None
