"""Backbones of the real shapes with random weights, and text for them, so that nothing is downloaded."""

import random
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

SIZES = {
    "base": (BertConfig(vocab_size=28996), GPT2Config()),
    "tiny": (
        BertConfig(vocab_size=300, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16),
        GPT2Config(vocab_size=300, n_embd=16, n_layer=1, n_head=2, bos_token_id=299, eos_token_id=299),
    ),
}
_WORDS = [f"w{number}" for number in range(200)]


def save_backbones(size: str, folder: Path) -> tuple[str, str]:
    encoder, decoder = SIZES[size]
    for name, model in (("encoder", BertModel(encoder)), ("decoder", GPT2LMHeadModel(decoder))):
        words = ["[PAD]", "[CLS]", "[SEP]", *(f"w{number}" for number in range(model.config.vocab_size - 4)), "[END]"]
        tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[PAD]"))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", eos_token="[END]")
        for part in (model, wrapped):
            part.save_pretrained(folder / name)
    return str(folder / "encoder"), str(folder / "decoder")


def random_sentences(count: int) -> list[str]:
    """One token a word, and about as many tokens as SNLI's sentences have."""
    generator = random.Random(0)
    return [" ".join(generator.choices(_WORDS, k=3 + round(generator.gammavariate(2.5, 3.2)))) for _ in range(count)]
