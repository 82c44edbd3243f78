"""The usual arguments of `forward` are honoured, or refused by name."""

import pytest
import torch
from tiny import SENTENCES
from transformers import DynamicCache

from optimus_hf import OptimusForSequenceClassification


@pytest.fixture(params=["optimus", "worded", "lstm", "cvae"])
def call(request, build_any):
    worded = {"learned_size": 8, "wording_tokens": 16} if request.param == "worded" else {}
    model, processor, _ = build_any("optimus" if worded else request.param, **worded)
    batch = processor(["balk", "plumps"] if request.param == "cvae" else SENTENCES[:2], return_tensors="pt")
    latents = model.encode(**batch).mean
    return lambda **options: model(**{**batch, "latents": latents, **options})


@pytest.mark.parametrize("options", [{}, {"labels": None}], ids=["scoring", "predicting"])
def test_tuples_and_hidden_states(call, options):
    plain, as_tuple = call(**options), call(**options, return_dict=False)
    assert type(as_tuple) is tuple and torch.equal(as_tuple[0], plain[0])
    assert plain.hidden_states is None
    states = call(**options, output_hidden_states=True).hidden_states
    assert states[-1].shape[:2] == (2, call(labels=None).logits.shape[1] - (not options))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("inputs_embeds", torch.zeros(2, 3, 32)),
        ("output_attentions", True),
        ("logits_to_keep", 1),
        ("cache", DynamicCache()),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, name, value):
    with pytest.raises(ValueError, match=name):
        call(**{name: value})


def test_an_eager_decoder_gives_its_attention(build):
    model, processor = build(injection="embedding")
    model.decoder.set_attn_implementation("eager")
    weights = model(**processor(SENTENCES[:2], return_tensors="pt"), output_attentions=True).attentions
    torch.testing.assert_close(weights[-1].sum(-1), torch.ones(weights[-1].shape[:-1]))


def test_the_classifier_too(trained, space):
    model = OptimusForSequenceClassification.from_pretrained(trained)
    batch = space.processor.encoder_tokenizer(SENTENCES[:1], return_tensors="pt")
    logits, states = model(**batch, output_hidden_states=True, return_dict=False)
    assert torch.equal(logits, model(**batch).logits) and len(states) == 3
    for name in ("inputs_embeds", "output_attentions"):
        with pytest.raises(ValueError, match=name):
            model(**batch, **{name: True})
