"""Datasets on the Hugging Face Hub, streamed."""

from collections.abc import Iterator
from typing import Any

from .columns import choose_columns, listed
from .rows import ReadOptions, Record
from .values import record_of


def open_dataset(name: str, options: ReadOptions) -> tuple[str, Any]:
    """The chosen split's name, and its `IterableDataset`."""
    import datasets  # slow to import

    try:
        splits = datasets.load_dataset(name, options.dataset_config, streaming=True)
    except ValueError as error:
        raise ValueError(f"{name}: {error}\nA dataset's configuration is chosen with --dataset-config.") from None
    except Exception as error:  # each of the libraries underneath has its own
        raise ValueError(
            f"There is no file {name}, and no Hub dataset of that name could be opened ({error}). Check the path or "
            "the id, the network and, for a private dataset, `hf auth login`."
        ) from None
    split = options.split or (str(next(iter(splits))) if len(splits) == 1 else "train")
    if split not in splits:
        raise ValueError(f"{name} has no split {split!r}, only {listed([*map(str, splits)])}. Name one with --split.")
    return split, splits[split]


def dataset_records(dataset: Any, index: int, options: ReadOptions, name: str) -> Iterator[Record]:
    """The records of one of the dataset's shards."""
    shard = dataset.shard(dataset.num_shards, index)
    names = shard.column_names or list(next(_batches(shard), {}))
    if not names:
        return
    chosen = [None if position is None else names[position] for position in choose_columns(names, options, name)]
    classes, number = getattr((shard.features or {}).get(chosen[1]), "names", None), 0
    wanted = [column for column in dict.fromkeys(chosen) if column is not None]
    for batch in _batches(shard.select_columns(wanted)):  # so that no image or sound is decoded
        for cells in zip(*(batch.get(column, [None] * len(batch[wanted[0]])) for column in chosen), strict=True):
            number += 1
            yield record_of("row", number, cells, classes)


def _batches(shard: Any) -> Iterator[dict[Any, list[Any]]]:
    try:
        yield from shard.iter(128)
    except Exception as error:
        raise ValueError(f"it could not be read ({error}). Check the network, or download its files.") from None
