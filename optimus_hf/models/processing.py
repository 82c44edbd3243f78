"""What every processor shares: sentences -> padded batches, and ids -> sentences."""

import os
import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from transformers import AutoProcessor, AutoTokenizer, BatchEncoding, ProcessorMixin
from transformers.utils import PROCESSOR_NAME, cached_file

from ..checks import check_integer
from ..saving.atomic import finish_save
from ..saving.mixins import SavingMixin
from ..saving.parts import CLASSIFIER_TYPE
from ..saving.sources import hub_options_in, locate, read_model_type
from .adapter_folders import base_of, read_beside_adapter
from .padding import Columns, Half, columns_of, padded, strategy_of
from .sentences import as_sentences, check_lengths, tidy
from .tokenizing import tokenize
from .vocabularies import vocabulary_hash

MAX_LENGTH = 512
# No token is anywhere near this long, so longer text can be refused without the cost of tokenizing it.
MAX_CHARACTERS_PER_TOKEN = 200
_CUTS = True, "longest_first", "only_first"  # the values of `truncation` that ask for it


class TextVAEProcessor(SavingMixin, ProcessorMixin):
    """Base class. A subclass sets `tokenizer` and `max_length`. By default the encoder reads the decoder's tokens."""

    max_length: int
    encoder_padding_side = "right"
    conditions: Sequence[str] = ()
    _tokenizer_folders: tuple[str, ...] = ("",)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Load a saved processor."""
        source = locate(pretrained_model_name_or_path)
        folder = Path(source, kwargs.get("subfolder") or "")
        if finish_save(folder) and kwargs.get("_from_auto"):  # this class was chosen by the files of the save before
            return AutoProcessor.from_pretrained(source, *args, **kwargs)
        # In place of a missing tokenizer, transformers would use an empty one, and carry on.
        for name in map("".join, product(cls._tokenizer_folders, ("tokenizer.json", "tokenizer_config.json"))):
            if not os.path.isdir(source):
                cached_file(source, name, **hub_options_in(kwargs))
            elif not (folder / name).is_file():
                if (folder / "config.json").is_file() and read_model_type(folder) == CLASSIFIER_TYPE:
                    raise ValueError(f"{folder} is a classifier, which has no processor. Use AutoTokenizer on it.")
                raise ValueError(f"{folder / name} is missing. Copy the whole folder, or save the processor again.")
        return super().from_pretrained(source, *args, **kwargs)

    @classmethod
    def _load_tokenizer_from_pretrained(cls, name: str, source: Any, subfolder: str = "", **kwargs: Any) -> Any:
        """The stock method answers any error in the encoder's tokenizer by loading the decoder's in its place."""
        subfolder = subfolder if name == "tokenizer" else posixpath.join(subfolder or "", name)
        return AutoTokenizer.from_pretrained(source, subfolder=subfolder, **kwargs)

    @property
    def model_input_names(self) -> list[str]:
        """The keys of a batch that the model reads."""
        return ["input_ids", "attention_mask", "labels", "encoder_input_ids", "encoder_attention_mask"]

    def __call__(
        self,
        text: str | Iterable[str],
        return_tensors: str | None = None,
        padding: bool | str | None = None,
        *,
        truncation: bool | str | None = False,
        max_length: int | None = None,
    ) -> BatchEncoding:
        """A batch for `model(**batch)` and `model.encode(**batch)`. One string makes a batch of one.

        Args:
            padding: as in `pad`. By default tensors are padded, and lists are not.
            truncation: cut a long sentence to the most of it that both tokenizers fit in `max_length`, so that the
                encoder reads what the decoder writes. Without it, such a sentence raises a `ValueError`.
            max_length: a lower limit than the processor's own, special tokens included.
        """
        sentences = as_sentences(text)
        if not sentences:
            raise ValueError("The list of sentences is empty. Pass at least one.")
        truncation, limit = getattr(truncation, "value", truncation), self._limit(max_length)
        if truncation not in (*_CUTS, False, None, "do_not_truncate"):
            raise ValueError(f"truncation must be True or False; got {truncation!r}.")
        if truncation in _CUTS:
            sentences = [sentence[: MAX_CHARACTERS_PER_TOKEN * limit] for sentence in sentences]
        encoder_ids, decoder_ids = self._tokenize(sentences)
        for row in range(len(sentences)) if truncation in _CUTS else ():
            if max(len(encoder_ids[row]), len(decoder_ids[row])) > limit:
                encoder_ids[row], decoder_ids[row] = self._cut(sentences[row], decoder_ids[row], limit)
        check_lengths(sentences, self._lengths(sentences, encoder_ids, decoder_ids), limit)
        columns = {"input_ids": decoder_ids, "labels": decoder_ids, "encoder_input_ids": encoder_ids}
        return self._padded(columns, return_tensors is not None if padding is None else padding, limit, return_tensors)

    def pad(
        self,
        features: Any,
        padding: bool | str = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        return_tensors: str | None = None,
    ) -> BatchEncoding:
        """Join tokenized rows into a batch, as `DataCollatorWithPadding(processor)` does with it.

        `padding` is True or `"longest"`, `"max_length"`, or False. It goes on the right, but for an XLNet encoder.
        Other columns of numbers are kept, except a `label` beside the tokens' `labels`.
        """
        columns = columns_of(features, self.model_input_names)
        return self._padded(columns, padding, self._limit(max_length), return_tensors, pad_to_multiple_of)

    def _padded(
        self, columns: Columns, padding: Any, limit: int, return_tensors: str | None, multiple: int | None = None
    ) -> BatchEncoding:
        has_classes = "labels" in columns and not isinstance(columns["labels"][0], list)  # for the classifier
        written = {"input_ids": self.tokenizer.pad_token_id} | ({} if has_classes else {"labels": -100})
        read = {"encoder_input_ids": self._encoder_padding}
        halves = Half("attention_mask", written), Half("encoder_attention_mask", read, self.encoder_padding_side)
        columns = padded(columns, halves, strategy_of(padding), limit, multiple)
        order = [name for name in self.model_input_names if name in columns]
        return BatchEncoding(dict.fromkeys(order) | columns, tensor_type=return_tensors)

    def _limit(self, max_length: int | None) -> int:
        if max_length is not None:
            check_integer("max_length", max_length, 3, self.max_length)
        return max_length or self.max_length

    def _cut(self, sentence: str, ids: list[int], limit: int) -> tuple[list[int], list[int]]:
        """The encoder's ids and the decoder's for the longest start that fits, which ends between two characters."""

        def start(count: int) -> tuple[list[int], list[int]]:
            while (text := self.decode(ids[1 : 1 + count])).endswith("\ufffd") and text not in sentence:
                count -= 1
            kept = [*ids[: 1 + count], ids[-1]] if text else [ids[0], ids[-1]]
            return self._encoder_ids([text], [kept])[0], kept

        counts = range(1, min(limit, len(ids)) - 1)
        read, written = start(bisect_left(counts, True, key=lambda count: len(start(count)[0]) > limit))
        if len(written) < 3:
            raise ValueError(f"max_length={limit} leaves nothing of {sentence[:30]!r}. Raise it.")
        return read, written

    def count_tokens(self, text: str | Iterable[str], check: bool = False) -> list[int]:
        """The length of each sentence as `max_length` counts it. With `check`, one over the limit raises."""
        sentences = as_sentences(text)
        lengths: list[int] = []
        for start in range(0, len(sentences), 1024):
            chunk = sentences[start : start + 1024]
            lengths += self._lengths(chunk, *self._tokenize(chunk))
        if check:
            check_lengths(sentences, lengths, self.max_length)
        return lengths

    def batch_decode(self, sequences: Any, **kwargs: Any) -> list[str]:
        """Generated ids as strings, without the space that precedes each sentence."""
        return [self.decode(ids, **kwargs) for ids in sequences]

    def decode(self, token_ids: Any, **kwargs: Any) -> Any:
        """One row of ids as a string, without the space that precedes it."""
        text = self.tokenizer.decode(token_ids, **{"clean_up_tokenization_spaces": False, **kwargs})
        return text.strip() if isinstance(text, str) else [row.strip() for row in text]

    def _readable(self, written: list[str]) -> list[int]:
        """The places of the sentences that are neither empty nor too long."""
        rows = [row for row, text in enumerate(written) if tidy(text)]
        lengths = self.count_tokens([written[row] for row in rows])
        return [row for row, length in zip(rows, lengths, strict=True) if length <= self.max_length]

    def _token_settings(self) -> dict[str, Any]:
        """What a new model's configuration must know of the tokenizer."""
        ids = {name: getattr(self.tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
        size = len(self.tokenizer)
        return {"vocab_size": size, "vocabulary_hash": vocabulary_hash(self.tokenizer, size), **ids}

    def _warn_of_unknown_words(self, sentences: list[str], name: str) -> None:
        """Name the text that the model reads as its unknown token. `name` says where the sentences are from."""

    @property
    def _encoder_padding(self) -> int:
        return self.tokenizer.pad_token_id

    def _encoder_ids(self, sentences: list[str], decoder_ids: list[list[int]]) -> list[list[int]]:
        return [row[1:] for row in decoder_ids]

    def _pieces(self, sentences: list[str]) -> list[list[int]]:
        # With a space in front, the first word gets the tokens it would have anywhere else.
        return tokenize(self.tokenizer, [" " + s for s in sentences], add_special_tokens=False)["input_ids"]

    def _tokenize(self, sentences: list[str]) -> tuple[list[list[int]], list[list[int]]]:
        sentences = ["" if self._is_huge(sentence) else sentence for sentence in sentences]
        start, end = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        decoder_ids = [[start, *row, end] for row in self._pieces(sentences)]
        return self._encoder_ids(sentences, decoder_ids), decoder_ids

    def _is_huge(self, sentence: str) -> bool:
        return len(sentence) > MAX_CHARACTERS_PER_TOKEN * self.max_length

    def _lengths(self, sentences: list[str], encoder_ids: list[list[int]], decoder_ids: list[list[int]]) -> list[int]:
        rows = zip(sentences, encoder_ids, decoder_ids, strict=True)
        # Huge text is not tokenized: four characters a token is the estimate given for it.
        return [len(text) // 4 if self._is_huge(text) else max(len(a), len(b)) for text, a, b in rows]


def load_processor(source: str, hub_options: dict[str, Any]) -> Any:
    """That of a saved model. An adapter without one has its model's."""
    base, options, has_adapter = base_of(source, hub_options)
    if has_adapter and read_beside_adapter(source, PROCESSOR_NAME, hub_options) is None:
        source, hub_options = base, options
    problem = (
        f"The processor of {source} is missing or damaged. Copy the whole folder, subfolders included, or call "
        "processor.save_pretrained() on it."
    )
    folder = Path(source, hub_options.get("subfolder") or "")
    if folder.is_dir() and not (folder / PROCESSOR_NAME).is_file():
        raise ValueError(problem)
    try:
        return AutoProcessor.from_pretrained(source, **hub_options)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{problem} ({error})") from error
