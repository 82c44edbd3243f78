"""Calling a tokenizer, and finding what it cannot read."""

import logging
from collections import Counter
from threading import Lock
from typing import Any

logger = logging.getLogger(__name__)

# "[SEP]" or "<|endoftext|>" inside a sentence is text like any other.
_OPTIONS = {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
_CHUNK, _NAMED = 1024, 8
_lock = Lock()


def tokenize(tokenizer: Any, *texts: Any, **options: Any) -> Any:
    with _lock:  # a call may set options on the Rust tokenizer, which raises if another thread is using it
        return tokenizer(*texts, **_OPTIONS, **options)


def warn_of_unread_text(tokenizer: Any, sentences: list[str], name: str) -> None:
    """Name what an encoder's tokenizer turns into its unknown token."""
    unread: Counter[str] = Counter()
    unknown, affected = tokenizer.unk_token_id, 0
    for start in range(0, len(sentences), _CHUNK):
        chunk = sentences[start : start + _CHUNK]
        batch = tokenize(tokenizer, chunk, add_special_tokens=False, return_offsets_mapping=True)
        for text, ids, spans in zip(chunk, batch["input_ids"], batch["offset_mapping"], strict=True):
            unread.update(text[a:b].strip() for token, (a, b) in zip(ids, spans, strict=True) if token == unknown)
            affected += unknown in ids
    if not affected:
        return
    # One unknown character costs WordPiece the whole word. A word that has none is too long.
    words = [word for word, _ in unread.most_common(_CHUNK)]
    letters = list(dict.fromkeys("".join(words)))
    read = tokenize(tokenizer, letters or [" "], add_special_tokens=False)["input_ids"]
    culprits = [letter for letter, ids in zip(letters, read, strict=False) if unknown in ids] or words
    logger.warning(
        f"The encoder cannot read {some_of(culprits)}, in {affected:,} of the {len(sentences):,} sentences of {name}, "
        "and tells no such text from any other. For this text, train a model with an encoder whose vocabulary has it."
    )


def some_of(pieces: list[str]) -> str:
    more = f" and {len(pieces) - _NAMED:,} more" if len(pieces) > _NAMED else ""
    return ", ".join(repr(piece[:30]) for piece in pieces[:_NAMED]) + more
