"""The data of a `train` call: sentences in memory, a stream of them, or a table of word forms.

Each kind has a `size`, `texts` to build a vocabulary from, and `datasets` to train and evaluate on.
"""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from ..data.collator import all_texts, some_rows
from ..data.grammar import Factors, all_factors
from ..data.inputs import Reader, fitting_rows
from ..data.loading import Row
from ..data.streams import sentence_stream
from .batching import order_seed

logger = logging.getLogger(__name__)

# The ends of the interpolation that closes a run on the built-in grammar. They are kept out of training.
PATH_ENDS = (
    Factors("girl", "singular", "sing", "past", "in the garden").text,
    Factors("sailor", "plural", "sleep", "future", "on the beach").text,
)
_SHUFFLED_ROWS, _VOCABULARY_ROWS, _HOPELESS_ROWS = 10_000, 100_000, 1000


@dataclass
class Files:
    file: Any
    reader: Reader
    eval_file: str | None
    eval_split: str | None
    max_length: int | None
    drop_long: bool

    def held_out(self) -> list[Row] | None:
        if self.eval_file is None:
            return None
        same = self.eval_file == self.file
        if same and self.eval_split in (None, self.reader.split):
            logger.warning("--eval-file is the training data. Pass other sentences or, for a dataset, --eval-split.")
        config = self.reader.dataset_config if same or self.eval_split else None
        return replace(self.reader, split=self.eval_split, dataset_config=config).rows(self.eval_file)

    def fitting(self, rows: list[Row], source: str | None, processor: Any) -> list[str]:
        rows = fitting_rows(rows, source or "the built-in corpus", processor, self.drop_long, self.max_length)
        return [row.text for row in rows]


class Sentences:
    def __init__(self, files: Files) -> None:
        built_in = (Row(line, each.text) for line, each in enumerate(all_factors(), 1) if each.text not in PATH_ENDS)
        self.rows = list(built_in) if files.file is None else files.reader.rows(files.file)
        self.files, self.held_out, self.size, self.unit = files, files.held_out(), len(self.rows), "sentence(s)"

    def texts(self, args: Any) -> Iterator[str]:
        return (row.text for row in self.rows)

    def datasets(self, processor: Any, args: Any) -> tuple[Any, Any]:
        training = self.files.fitting(self.rows, self.files.file, processor)
        if labels := Counter(row.label for row in self.rows if row.label is not None):
            logger.info(f"The file has {len(labels):,} label(s), which this training does not use.")
        return training, self.held_out and self.files.fitting(self.held_out, self.files.eval_file, processor)


class Stream:
    def __init__(self, files: Files) -> None:
        if files.file is None:
            raise ValueError("--streaming needs a FILE: a file, a folder, a glob or a Hub id.")
        self.stream = sentence_stream(files.file, files.reader)
        if not any(islice(self.stream, 1)):
            raise ValueError(f"{files.file} holds no sentences. Give it one sentence for each line or row.")
        self.files, self.held_out, self.size, self.unit = files, files.held_out(), None, "sentences"

    def texts(self, args: Any) -> Iterator[str]:
        logger.info(f"The vocabulary comes from the first {_VOCABULARY_ROWS:,} rows or so. --tokenizer gives another.")
        yield from all_texts(some_rows(_shuffled(self.stream, args), _VOCABULARY_ROWS, 0))

    def datasets(self, processor: Any, args: Any) -> tuple[Any, Any]:
        files = self.files
        keep = partial(_short_enough, processor, files.max_length or processor.max_length)
        stream = _shuffled(sentence_stream(files.file, files.reader, keep), args)
        return stream, self.held_out and files.fitting(self.held_out, files.eval_file, processor)


class Forms:
    def __init__(self, files: Files, streaming: bool, conditions: Any, pairs: str | None) -> None:
        if files.file is None:
            raise ValueError("A CVAE needs a table of forms, with rows such as: walk walks walking walked")
        if files.max_length is not None or files.drop_long or streaming:
            raise ValueError("--max-length, --drop-long and --streaming apply to sentences. Leave them out for a CVAE.")
        names = [name.strip() for name in conditions.split(",")] if isinstance(conditions, str) else conditions
        self.table = table = files.reader.table(files.file, names)
        self.held_out = None if files.eval_file is None else files.reader.table(files.eval_file, table.conditions)
        self.files, self.pairs, self.unit = files, pairs, "pair(s) of forms"
        self.size = len(table.rows) * len(table.conditions) ** (2 if pairs == "any" else 1)

    def texts(self, args: Any) -> Iterator[str]:
        return chain(*self.table.rows)

    def datasets(self, processor: Any, args: Any) -> tuple[Any, Any]:
        def examples(rows: list[list[str]], source: str | None, pairs: str | None) -> list[Any]:
            try:
                processor.count_tokens(chain(*rows), check=True)
            except ValueError as error:
                raise ValueError(f"{source}: {error}") from None
            return processor.examples(rows, pairs)

        training = examples(self.table.rows, self.files.file, self.pairs)
        return training, self.held_out and examples(self.held_out.rows, self.files.eval_file, "any")


def _shuffled(stream: Any, args: Any) -> Any:
    if args.train_sampling_strategy == "sequential":
        return stream
    return stream.shuffle(order_seed(args), buffer_size=_SHUFFLED_ROWS)


def _short_enough(processor: Any, limit: int, rows: Iterator[Row]) -> Iterator[Row]:
    """A stream cannot be checked beforehand, and one long row should not end a run after hours."""
    read = dropped = 0
    for row in rows:
        read += 1
        if _surely_fits(row.text, limit) or processor.count_tokens(row.text)[0] <= limit:
            yield row
            continue
        dropped += 1
        if dropped == 1:
            logger.warning(f"{row.place} is over the limit of {limit} tokens. Such rows are left out of a stream.")
        if dropped == read == _HOPELESS_ROWS:
            raise ValueError(f"{row.source}: its first {read:,} rows are all too long. Run `optimus-hf split` on it.")
    if dropped:
        logger.warning(f"{row.source}: left out {dropped:,} of {read:,} rows as too long.")


def _surely_fits(text: str, limit: int) -> bool:
    """No tokenizer makes more than a token of a byte, unless it first expands a character, as it may a ligature.

    Every process reads every row, and a resumed run reads them all again, so few must need tokenizing.
    """
    return len(text.encode()) + 4 <= limit and unicodedata.is_normalized("NFKC", text)
