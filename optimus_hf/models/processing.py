"""What every processor shares: sentences -> padded batches, and ids -> sentences."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from transformers import AutoProcessor, AutoTokenizer, BatchEncoding, ProcessorMixin
from transformers.utils import cached_file

from ..saving.atomic import finish_save
from ..saving.mixins import SavingMixin
from ..saving.parts import CLASSIFIER_TYPE
from ..saving.sources import hub_options_in, locate, read_model_type
from .sentences import as_sentences, check_lengths, tidy
from .tokenizing import tokenize
from .vocabularies import vocabulary_hash

MAX_LENGTH = 512
# No token is anywhere near this long, so longer text can be refused without the cost of tokenizing it.
MAX_CHARACTERS_PER_TOKEN = 200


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
        self, text: str | Iterable[str], return_tensors: str | None = None, padding: bool | str = True
    ) -> BatchEncoding:
        """A batch for `model(**batch)` and `model.encode(**batch)`, padded on the right but for an XLNet encoder.

        One string makes a batch of one. An empty or overlong sentence raises a `ValueError`.
        """
        sentences = as_sentences(text)
        if not sentences:
            raise ValueError("The list of sentences is empty. Pass at least one.")
        if padding not in (True, False, "longest"):
            raise ValueError(f"padding must be True, False or 'longest'; got {padding!r}.")
        encoder_ids, decoder_ids = self._tokenize(sentences)
        check_lengths(sentences, self._lengths(sentences, encoder_ids, decoder_ids), self.max_length)

        def pad(rows: list[list[int]], value: int, side: str = "right") -> list[list[int]]:
            width = max(map(len, rows)) if padding else 0
            if side == "left":
                return [[value] * (width - len(row)) + row for row in rows]
            return [row + [value] * (width - len(row)) for row in rows]

        # Padding is known by position and never by id, because the padding token may also be the end token.
        batch = {
            "input_ids": pad(decoder_ids, self.tokenizer.pad_token_id),
            "attention_mask": pad([[1] * len(row) for row in decoder_ids], 0),
            "labels": pad(decoder_ids, -100),
            "encoder_input_ids": pad(encoder_ids, self._encoder_padding, self.encoder_padding_side),
            "encoder_attention_mask": pad([[1] * len(row) for row in encoder_ids], 0, self.encoder_padding_side),
        }
        return BatchEncoding(batch, tensor_type=return_tensors)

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
