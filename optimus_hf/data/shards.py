"""A file, folder, glob, standard input or Hub id -> pieces that can each be read alone."""

import glob
import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .hub_datasets import open_dataset
from .lines import STDIN
from .rows import FORMATS, ReadOptions, printable

logger = logging.getLogger(__name__)

_READ = (".txt", ".text", ".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".xlsm")
_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_UNREAD = (".xls", ".ods", ".numbers", ".arrow", ".pdf", ".doc", ".docx", ".odt", ".rtf", *_ARCHIVES)
_NOT_DATA = re.compile(
    r"(\.|~\$).*|_SUCCESS|.*~|dataset_(infos?|dict)\.json|requirements\.txt"
    r"|(readme|licen[cs]e|copying|notice|changelog|citation)(\.\w+)?",
    re.IGNORECASE,
)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Shard:
    name: str
    path: str = ""  # empty for a part of a dataset
    repeatable: bool = True  # a pipe can be read only once
    dataset: Any = field(default=None, compare=False, repr=False)
    index: int = 0

    def __str__(self) -> str:
        return self.name


def find_shards(source: str | os.PathLike[str], options: ReadOptions) -> list[Shard]:
    """The pieces of `source`, sorted. What exists on this machine is never looked for on the Hub."""
    name = os.path.expanduser(source)
    chooses = bool(options.split or options.dataset_config)
    if name == STDIN or os.path.exists(name):
        shards = _of_folder(name) if name != STDIN and os.path.isdir(name) else [file_shard(name)]
    elif re.search(r"[*?[]", name):
        shards = _of_files(name, glob.glob(name, recursive=True), any_extension=True)
    elif _is_hub_id(name) and (chooses or not os.path.isdir(os.path.dirname(name))):
        split, dataset = open_dataset(name, options)
        count = dataset.num_shards
        names = [f"{name} ({split}, shard {index + 1} of {count})" for index in range(count)]
        return [Shard(shown, dataset=dataset, index=index) for index, shown in enumerate(names)]
    else:
        hint = " If it is a Hub dataset, name its --split." if _is_hub_id(name) else ""
        hint = " Download it first, or give a Hub dataset's id as owner/name." if "://" in name else hint
        raise ValueError(f"There is no file {printable(name)}. Check the path.{hint}")
    if chooses:
        logger.warning(f"--split and --dataset-config choose within a Hub dataset, so all of {name} is read.")
    return shards


def file_shard(source: str | os.PathLike[str]) -> Shard:
    path = os.path.expanduser(source)
    if path == STDIN:
        return Shard("standard input", STDIN, repeatable=False)
    name, extension = printable(path), extension_of(path)
    if os.path.isdir(path):
        raise ValueError(f"{name} is a folder. Pass one file.")
    if not os.path.exists(path):
        raise ValueError(f"There is no file {name}. Check the path.")
    if extension in _UNREAD:
        raise ValueError(
            f"{name}: {extension} files are not read. {'Unpack it.' if extension in _ARCHIVES else FORMATS}"
        )
    return Shard(name, os.path.abspath(path), repeatable=os.path.isfile(path))


def extension_of(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _is_hub_id(name: str) -> bool:
    return bool(_HUB_ID.fullmatch(name)) and Path(name.lower()).suffix not in (*_READ, *_UNREAD, ".gz", ".md")


def _of_folder(folder: str) -> list[Shard]:
    return _of_files(folder, [os.path.join(folder, name) for name in os.listdir(folder)], any_extension=False)


def _of_files(source: str, paths: list[str], any_extension: bool) -> list[Shard]:
    def is_data(path: str) -> bool:
        extension = extension_of(path)
        readable = (
            extension not in (*_UNREAD, ".md") or source.endswith(extension) if any_extension else extension in _READ
        )
        return readable and not os.path.isdir(path) and not _NOT_DATA.fullmatch(os.path.basename(path))

    if any_extension and not paths:
        raise ValueError(f"There is no file that matches {printable(source)}. Check the path.")
    read = sorted(filter(is_data, paths))
    passed = sorted(set(paths) - set(read))
    others = f" Passed over: {_some(passed)}." if passed else ""
    if not read:
        raise ValueError(
            f"{printable(source)} holds no file of sentences.{others} For subfolders or other extensions, pass a glob "
            "in quotes, such as 'corpus/**/*.txt'."
        )
    logger.log(
        logging.WARNING if passed else logging.INFO,
        f"{printable(source)}: reading {len(read):,} file(s): {_some(read)}.{others}",
    )
    return [file_shard(path) for path in read]


def _some(paths: list[str]) -> str:
    names = [printable(Path(path).name) + "/" * os.path.isdir(path) for path in paths[:10]]
    return ", ".join(names) + (f" and {len(paths) - 10:,} more" if len(paths) > 10 else "")
