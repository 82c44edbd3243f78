"""Datasets on the Hugging Face Hub, streamed."""

from collections.abc import Iterator
from typing import Any

from .columns import choose_columns, listed
from .rows import ReadOptions, Record
from .values import batch_records

_MISSING = ["", "NA", "N/A", "NaN", "nan", "None", "null", "NULL"]  # in a column that is declared not to be text


def open_dataset(name: str, options: ReadOptions) -> tuple[str, Any]:
    """The chosen split's name, and its `IterableDataset`."""
    import datasets  # slow to import

    try:
        splits = datasets.load_dataset(name, options.dataset_config, streaming=True)
        if (info := next(iter(splits.values())).info).builder_name == "csv":
            splits = datasets.load_dataset(name, options.dataset_config, streaming=True, **_as_written(info.features))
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
    wanted = [column for column in dict.fromkeys(chosen) if column is not None]  # so that no image or sound is decoded
    classes = getattr((shard.features or {}).get(chosen[1]), "names", None)
    batches = _batches(shard if options.all_columns else shard.select_columns(wanted))
    yield from batch_records(batches, chosen, classes, options.all_columns)


def _as_written(features: Any) -> dict[str, Any]:
    """The settings with which pandas takes neither NA for a missing text nor 007 for a number."""
    if not features:
        return {"na_filter": False, "converters": dict.fromkeys(range(1000), str)}
    missing = {name: [""] if "string" in str(kind.dtype) else _MISSING for name, kind in features.items()}
    return {"features": features, "keep_default_na": False, "na_values": missing}


def _batches(shard: Any) -> Iterator[dict[Any, list[Any]]]:
    try:
        yield from shard.iter(128)
    except Exception as error:
        raise ValueError(f"it could not be read ({error}). Check the network, or download its files.") from None
