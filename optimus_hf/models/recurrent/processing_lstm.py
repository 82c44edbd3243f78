"""Sentences -> the inputs of `LstmVAE`."""

import logging
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...checks import check_integer
from ..processing import MAX_LENGTH, TextVAEProcessor
from ..sentences import as_sentences
from ..tokenizing import some_of, tokenize
from .vocabulary import UNKNOWN_WORD, word_tokenizer

logger = logging.getLogger(__name__)

VOCAB_SIZE = 20_000


class LstmProcessor(TextVAEProcessor):
    """Tokenizes sentences with a word vocabulary (`from_corpus`), or with any tokenizer.

    Args:
        tokenizer: one with no start, end or padding token gets them from its other special tokens.
        max_length: the most tokens a sentence may have, the start and end included.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int = MAX_LENGTH) -> None:
        check_integer("max_length", max_length, 3)
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise ValueError(f"tokenizer must be one of transformers'; got {type(tokenizer).__name__}.")
        if None in (tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token):
            tokenizer = deepcopy(tokenizer)
            if (end := tokenizer.eos_token or tokenizer.sep_token) is None:
                raise ValueError("The tokenizer has no end token. Add one with add_special_tokens.")
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.cls_token or end
            tokenizer.eos_token, tokenizer.pad_token = end, tokenizer.pad_token or end
        self.max_length = max_length
        super().__init__(tokenizer)

    @classmethod
    def from_corpus(
        cls, sentences: Iterable[str], vocab_size: int = VOCAB_SIZE, max_length: int = MAX_LENGTH
    ) -> "LstmProcessor":
        """A vocabulary of the commonest words of `sentences`, case kept. Any other word becomes `<unk>`."""
        check_integer("vocab_size", vocab_size, 5)
        if not (texts := as_sentences(sentences)):
            raise ValueError("There are no sentences to build a vocabulary from. Pass at least one.")
        return cls(word_tokenizer(texts, vocab_size), max_length)

    @property
    def _unknown_id(self) -> int:
        known = self.tokenizer.unk_token_id, self.tokenizer.convert_tokens_to_ids(UNKNOWN_WORD)
        return next(found for found in (*known, self.tokenizer.pad_token_id) if found is not None)

    def _token_settings(self) -> dict[str, Any]:
        return {**super()._token_settings(), "unk_token_id": self._unknown_id}

    def _warn_of_unknown_words(self, sentences: list[str], name: str) -> None:
        lost: Counter[str] = Counter()
        unknown, total = self._unknown_id, 0
        for start in range(0, len(sentences), 1024):
            chunk = [" " + text for text in as_sentences(sentences[start : start + 1024])]
            batch = tokenize(self.tokenizer, chunk, add_special_tokens=False, return_offsets_mapping=True)
            for text, ids, spans in zip(chunk, batch["input_ids"], batch["offset_mapping"], strict=True):
                lost.update(text[a:b].strip() for token, (a, b) in zip(ids, spans, strict=True) if token == unknown)
                total += len(ids)
        del lost["<unk>"]  # where the text itself says so, nothing was lost
        if lost[""]:
            raise ValueError("Add a word with its space: add_tokens([AddedToken(' <NAME>', normalized=False)]).")
        if count := lost.total():
            logger.warning(
                f"{count / total:.2%} of the tokens of {name} ({count:,}) are outside the vocabulary, and count as the "
                f"unknown word: {some_of([word for word, _ in lost.most_common()])}. Compare likelihoods only between "
                "models with the same vocabulary."
            )
