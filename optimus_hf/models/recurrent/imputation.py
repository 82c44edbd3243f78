"""Filling in missing words (Bowman et al. 2016, section 5)."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ..tokenizing import tokenize

BLANK = re.compile(r"(?<!\w)_+(?!\w)")
_FREE = -1


def impute(model: Any, processor: Any, sentences: Sequence[str], words: Tensor, rounds: int, beams: int) -> list[str]:
    """Blanks start as the unknown word. Each round encodes the sentence, then searches with the known words forced."""
    tokenizer, config = processor.tokenizer, model.config
    rows = [torch.tensor([*_template(tokenizer, sentence), config.eos_token_id]) for sentence in sentences]
    template = torch.nn.utils.rnn.pad_sequence(rows, True, config.eos_token_id).to(model.device)
    mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True).to(model.device)
    forcing = _Forcing(template, words.to(model.device))
    ids = template.masked_fill(template == _FREE, config.unk_token_id)
    for _ in range(rounds if config.use_latent else 1):
        options = {"num_beams": beams, "do_sample": False, "max_new_tokens": ids.shape[1]}
        written = model.generate(latents=model.encode(ids, mask).mean, logits_processor=[forcing], **options)
        ids = written[:, 1:].where(template == _FREE, template)
    # The known words come from the sentence itself, so that one outside the vocabulary survives.
    guesses = (processor.decode([token]) for token in ids[template == _FREE].tolist())
    return [BLANK.sub(lambda _: next(guesses), sentence) for sentence in sentences]


def guessable_words(tokenizer: Any, unknown: int) -> Tensor:
    """Which tokens may fill a blank. Written twice, a piece that continues a word has no space in the middle."""
    twice = tokenizer.batch_decode([[token, token] for token in range(len(tokenizer))], skip_special_tokens=True)
    words = torch.tensor([len(text.split()) == 2 and any(map(str.isalnum, text)) for text in twice])
    words[unknown] = False
    return words


def _template(tokenizer: Any, sentence: str) -> list[int]:
    """The sentence's tokens, with one free place for each blank."""
    # A stand-in word in each blank lets its neighbours be tokenized as they are in a whole sentence.
    text = " " + BLANK.sub(lambda blank: "a" * len(blank[0]), sentence)
    found = tokenize(tokenizer, text, add_special_tokens=False, return_offsets_mapping=True)
    blanks = [(blank.start() + 1, blank.end() + 1) for blank in BLANK.finditer(sentence)]
    places = [
        (start, token)
        for token, (start, end) in zip(found["input_ids"], found["offset_mapping"], strict=True)
        if not any(start < last and first < end for first, last in blanks)
    ]
    return [token for _, token in sorted([*places, *((first, _FREE) for first, _ in blanks)], key=lambda p: p[0])]


class _Forcing(LogitsProcessor):
    """Allows only the template's token, at its own probability, or any word in a free place."""

    def __init__(self, template: Tensor, words: Tensor) -> None:
        self.template, self.words = template, words

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        wanted = self.template[:, input_ids.shape[1] - 1].repeat_interleave(len(scores) // len(self.template))[:, None]
        tokens = torch.arange(scores.shape[1], device=scores.device)
        return scores.masked_fill(~torch.where(wanted == _FREE, self.words, tokens == wanted), -torch.inf)
