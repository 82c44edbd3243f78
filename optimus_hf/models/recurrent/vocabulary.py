"""Tokenizers built from a corpus: one token a word, or one a letter."""

from collections import Counter
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

# Brackets are always split off, so no text can spell these.
BOUNDARIES = {"pad_token": "[PAD]", "bos_token": "[BOS]", "eos_token": "[EOS]"}
# An ordinary word, so that decoding shows it, and a corpus that spells it out (the Penn Treebank) gets its id.
UNKNOWN_WORD = "▁<unk>"

_MARKS = r"""!"(),:;?\[\]{}“”…"""


def word_tokenizer(sentences: Iterable[str], size: int) -> PreTrainedTokenizerFast:
    """The commonest words and marks. A token holds the space before it, so known text decodes as it was written."""
    tokenizer = Tokenizer(models.WordLevel())
    spaces = normalizers.Replace(Regex(r"\s+"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Metaspace(split=False),
            pre_tokenizers.Split(Regex(r"""▁?\.+(?=["')”]*\z)"""), "isolated"),  # other full stops end abbreviations
            pre_tokenizers.Split(Regex(f"▁?[{_MARKS}]|▁?[^▁{_MARKS}]+"), "isolated"),
        ]
    )
    tokenizer.decoder = decoders.Metaspace()
    counts = Counter(
        word
        for text in sentences
        for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(text))
    )
    del counts[UNKNOWN_WORD]
    words = sorted(counts, key=lambda word: (-counts[word], word))
    tokenizer.model = _vocabulary([*BOUNDARIES.values(), UNKNOWN_WORD, *words][:size], UNKNOWN_WORD)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **BOUNDARIES)


def letter_tokenizer(words: Iterable[str]) -> PreTrainedTokenizerFast:
    """The letters of `words`. It has no unknown token: the processor refuses other letters."""
    tokenizer = Tokenizer(_vocabulary([*BOUNDARIES.values(), *sorted(set("".join(words)))], BOUNDARIES["pad_token"]))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **BOUNDARIES)


def _vocabulary(tokens: list[str], unknown: str) -> models.WordLevel:
    return models.WordLevel({token: index for index, token in enumerate(tokens)}, unk_token=unknown)
