"""Users' files as `datasets` objects, in memory or streamed."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from ..checks import check_flag
from .loading import ReadOptions, Row, Shard, find_shards, read_rows, stream_rows

RowFilter = Callable[[Iterator[Row]], Iterator[Row]]


def load_sentences(
    source: str | os.PathLike[str],
    *,
    streaming: bool = False,
    text_column: str | None = None,
    label_column: str | None = None,
    pair_column: str | None = None,
    encoding: str | None = None,
    split: str | None = None,
    dataset_config: str | None = None,
) -> Any:
    """What the commands read from a file, folder, glob or Hub id, as a `datasets.Dataset`.

    It has a `text` column and, if any row has a label, a `label` column of strings. `pair_column` names a second
    text, which becomes `text_pair`. With `streaming` it is an `IterableDataset` of `text` alone, which reads as it
    goes. The other arguments are the commands' flags.
    """
    from datasets import Dataset

    check_flag("streaming", streaming)
    options = ReadOptions(text_column, label_column, encoding, split, dataset_config, pair_column=pair_column)
    if streaming and (label_column or pair_column):
        raise ValueError("A stream has only text. Leave out label_column and pair_column, or streaming.")
    if streaming:
        return sentence_stream(source, options)
    rows = read_rows(source, options)
    labels = {"label": [row.label for row in rows]} if any(row.label is not None for row in rows) else {}
    pairs = {"text_pair": [row.pair for row in rows]} if pair_column else {}
    return Dataset.from_dict({"text": [row.text for row in rows], **pairs, **labels})


def sentence_stream(source: str | os.PathLike[str], options: ReadOptions, keep: RowFilter = iter) -> Any:
    """An `IterableDataset` with a shard for each file. `keep` chooses among the rows of one shard."""
    from datasets import IterableDataset

    shards = find_shards(source, options)
    if not all(shard.repeatable for shard in shards):
        raise ValueError("A stream is read more than once, which a pipe cannot be. Save it in a file first.")
    return IterableDataset.from_generator(_examples, gen_kwargs={"shards": shards, "options": options, "keep": keep})


def _examples(shards: list[Shard], options: ReadOptions, keep: RowFilter) -> Iterator[dict[str, str]]:
    for shard in shards:
        for row in keep(stream_rows(shard, options)):
            yield {"text": row.text}
