"""Tiny random backbones with real tokenizer classes, built without the network."""

import json
from functools import cache
from itertools import product

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from optimus_hf.data.grammar import all_factors

CORPUS = [factors.text for factors in all_factors()]
# Of mixed lengths, so that batches have padding.
SENTENCES = [
    " ".join(text.split()[: 2 + index % 7]) + " and " * (index % 5 == 0) + "rests" * (index % 5 == 0)
    for index, text in enumerate(CORPUS[::83])
]
ENCODERS = ["bert", "roberta", "distilbert", "xlnet"]
DECODERS = ["gpt2", "llama", "gpt_neox"]
INJECTIONS = ["both", "memory", "embedding"]
POSITIONS = 40
_WINDOW = {"sliding_window": 3, "num_key_value_heads": 2, "head_dim": 16}
# More families, with the settings that make each unlike the others.
_MORE_ENCODERS = {
    "xlm-roberta": {},
    "modernbert": {"local_attention": 4, "cls_token_id": 2, "sep_token_id": 3, "mlp_dropout": 0.1},
    "mpnet": {},
    "t5": {"d_ff": 64, "d_kv": 8},
    "bart": {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1, "decoder_attention_heads": 4},
    "albert": {"embedding_size": 16},
}
_MORE_DECODERS = {
    "qwen3": {"num_key_value_heads": 2, "head_dim": 16},
    "gemma2": {**_WINDOW, "attn_logit_softcapping": 0.1, "final_logit_softcapping": 2.0},
    "mistral": _WINDOW,
    "phi": {"resid_pdrop": 0.1},
    "opt": {"ffn_dim": 64},
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0},
    "bloom": {},
    "gpt_neo": {"attention_types": [[["global"], 2]]},
    "mamba": {},
    "lfm2": {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 2},
}


@cache
def _byte_pairs(*special_tokens):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=[*special_tokens], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([" " + text for text in CORPUS], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def add_directions(model):
    """The names that the docs use, for a tiny model that stands in for the included one."""
    model.config.directions = ["past", "positive"]
    model.directions = torch.eye(model.config.learned_size)[:2]


def _tokenizer(family):
    if family in ("bert", "distilbert", "modernbert", "albert"):
        words = sorted({word for text in CORPUS for word in text.lower().rstrip(".").split()})
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "and", *words]
        return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    if family in ("roberta", "xlm-roberta", "mpnet", "bart"):
        return transformers.RobertaTokenizer(**_byte_pairs("<s>", "<pad>", "</s>", "<unk>", "<mask>"))
    words = sorted({"▁" + word for text in CORPUS for word in text.rstrip(".").split()})
    if family == "t5":
        pieces = ["<pad>", "</s>", "<unk>", "▁", ".", *words]
        return transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    if family == "xlnet":
        pieces = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "▁", ".", *words]
        return transformers.XLNetTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    if family == "llama":  # distinct start and end tokens, where GPT-2 has one for both
        return transformers.GPT2Tokenizer(
            **_byte_pairs("<|endoftext|>", "<s>", "</s>"), bos_token="<s>", eos_token="</s>"
        )
    return transformers.GPT2Tokenizer(**_byte_pairs("<|endoftext|>"))


def save_backbone(family, folder, hidden_size=32, positions=POSITIONS, **changes):
    tokenizer = _tokenizer(family)
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": hidden_size,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": positions,
        "initializer_range": 0.1,
        **{name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")},
    }
    if family in ("xlnet", "t5", "bloom"):
        del settings["max_position_embeddings"]
    if family == "xlnet":
        settings |= {"d_inner": 2 * hidden_size, "d_head": hidden_size // 4}
    elif family != "gpt2":
        settings["hidden_dim" if family == "distilbert" else "intermediate_size"] = 2 * hidden_size
    if family == "llama":
        settings["num_key_value_heads"] = 2
    settings |= (_MORE_ENCODERS | _MORE_DECODERS).get(family, {}) | changes
    config = transformers.AutoConfig.for_model(family, **settings)
    torch.manual_seed(0)
    auto = transformers.AutoModel if family in (*ENCODERS, *_MORE_ENCODERS) else transformers.AutoModelForCausalLM
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_original(encoder, decoder, folder):
    """A checkpoint in the original code's layout. `folder` is named checkpoint-7."""
    encoder = transformers.AutoModel.from_pretrained(encoder)
    decoder = transformers.AutoModelForCausalLM.from_pretrained(decoder)
    decoder.resize_token_embeddings(decoder.config.vocab_size + 3, mean_resizing=False)
    extras = {
        "encoder": {"linear.weight": torch.randn(10, 32)},
        "decoder": {
            "transformer.linear.weight": torch.randn(64, 5),
            "transformer.linear_emb.weight": torch.randn(32, 5),
            "transformer.h.0.attn.bias": torch.ones(1, 1, 40, 40),
        },
    }
    for role, model in (("encoder", encoder), ("decoder", decoder)):
        part = folder / f"checkpoint-{role}-7"
        model.config.save_pretrained(part)
        torch.save({**model.state_dict(), **extras[role]}, part / "pytorch_model.bin")
    return folder


def assert_same_weights(first, second, atol=0.0):
    torch.testing.assert_close(dict(first.state_dict()), dict(second.state_dict()), atol=atol, rtol=0)


# Invented regular verbs: base, third, progressive, past.
VERBS = [
    [stem, f"{stem}s", f"{stem}ing", f"{stem}ed"]
    for stem in map("".join, product(("b", "pl", "t"), "aou", ("lk", "mp")))
]
