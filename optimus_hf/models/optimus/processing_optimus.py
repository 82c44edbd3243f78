"""Sentences -> the inputs of `OptimusForVAE`."""

import os

from transformers import PreTrainedTokenizerBase

from ...checks import check_choice, check_integer
from ..processing import MAX_LENGTH, TextVAEProcessor
from ..sentences import as_sentences
from ..tokenizing import tokenize, warn_of_unread_text
from . import backbones


class OptimusProcessor(TextVAEProcessor):
    """Tokenizes each sentence twice, once for each backbone. It truncates only if asked.

    Args:
        tokenizer: the decoder's. `Trainer` and `batch_decode` find it by this name.
        encoder_tokenizer: the encoder's.
        max_length: the most tokens a sentence may have under either tokenizer, special tokens included.
        encoder_padding_side: `"left"` for XLNet. The tokenizer's own setting is ignored, since left padding would
            change the codes of an encoder with absolute positions.
    """

    _tokenizer_folders = ("", "encoder_tokenizer/")

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        encoder_tokenizer: PreTrainedTokenizerBase,
        max_length: int = MAX_LENGTH,
        encoder_padding_side: str = "right",
    ) -> None:
        check_integer("max_length", max_length, 3)
        check_choice("encoder_padding_side", encoder_padding_side, ("right", "left"))
        self.max_length = max_length
        if encoder_padding_side == "left":  # what is set here is saved, and the default stays out of the file
            self.encoder_padding_side = encoder_padding_side
        super().__init__(tokenizer, encoder_tokenizer)

    @classmethod
    def from_encoder_decoder_pretrained(
        cls,
        encoder: str | os.PathLike[str],
        decoder: str | os.PathLike[str],
        *,
        add_boundary_tokens: bool = False,
        max_length: int | None = None,
        revision: backbones.Revision = None,
        token: str | bool | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        local_files_only: bool = False,
    ) -> "OptimusProcessor":
        """The processor for `OptimusForVAE.from_encoder_decoder_pretrained` with the same arguments.

        `max_length` defaults to what both backbones can read, and to 512 at most.
        """
        hubs = backbones.hub_options(revision, token=token, cache_dir=cache_dir, local_files_only=local_files_only)
        configs = (
            backbones.load_config("encoder", encoder, **hubs[0]),
            backbones.load_config("decoder", decoder, **hubs[1]),
        )
        limit = min(map(backbones.max_positions, configs))
        max_length = min(limit, MAX_LENGTH) if max_length is None else max_length
        check_integer("max_length", max_length, 3, limit)
        tokenizer = backbones.load_decoder_tokenizer(decoder, add_boundary_tokens, **hubs[1])
        reader = backbones.load_tokenizer(encoder, **hubs[0])
        reader.pad_token = reader.pad_token or reader.eos_token or reader.unk_token  # a causal model's has none
        return cls(
            tokenizer, reader, max_length, "left" if configs[0].model_type in backbones.SUMMARY_LAST else "right"
        )

    @property
    def _encoder_padding(self) -> int:
        return self.encoder_tokenizer.pad_token_id

    def _encoder_ids(self, sentences: list[str], decoder_ids: list[list[int]]) -> list[list[int]]:
        return tokenize(self.encoder_tokenizer, sentences)["input_ids"]

    def _warn_of_unknown_words(self, sentences: list[str], name: str) -> None:
        warn_of_unread_text(self.encoder_tokenizer, as_sentences(sentences), name)
