"""Every argument of `generate` works through `LatentSpace` as in one call of `generate`, or is refused by name."""

import copy
import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import CORPUS
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    MaxLengthCriteria,
    StoppingCriteriaList,
    SuppressTokensLogitsProcessor,
    TextIteratorStreamer,
    WatermarkingConfig,
)

from optimus_hf import LatentSpace

TEXTS = CORPUS[::800]


def changing(space):
    """Arguments that change what is written."""
    a, two = space.processor(["A dog", "Two dogs"], return_tensors="pt")["input_ids"][:, 1].tolist()
    start, end = space.processor.tokenizer.bos_token_id, space.processor.tokenizer.eos_token_id
    prompts = torch.tensor([[start, (two, a)[row % 2]] for row in range(len(TEXTS))])
    return [
        {"max_length": 4},
        {"max_new_tokens": np.int64(3)},
        {"min_length": 14},
        {"min_new_tokens": 14},
        {"max_time": 1e-9},
        {"stop_strings": [" the"]},
        {"eos_token_id": [end, a]},
        {"bos_token_id": two},
        {"repetition_penalty": np.float32(1e-3)},
        {"encoder_repetition_penalty": 1e3},
        {"no_repeat_ngram_size": 1, "min_new_tokens": 12},
        {"bad_words_ids": [[a]]},
        {"suppress_tokens": [a]},
        {"begin_suppress_tokens": [a]},
        {"sequence_bias": [[[a], -99.0]]},
        {"forced_bos_token_id": two},
        {"forced_eos_token_id": a, "max_new_tokens": 3},
        {"exponential_decay_length_penalty": (1, 9.0)},
        {"watermarking_config": WatermarkingConfig(bias=20.0)},
        {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 2.0, "early_stopping": True},
        {"generation_config": GenerationConfig(max_new_tokens=2)},
        {"logits_processor": LogitsProcessorList([SuppressTokensLogitsProcessor([a])])},
        {"stopping_criteria": StoppingCriteriaList([type("Short", (MaxLengthCriteria,), {})(3)])},
        {"inputs": prompts},
        {"input_ids": prompts, "attention_mask": torch.ones_like(prompts)},
    ]


SAME = [
    {"use_cache": False},
    {"cache_implementation": "static"},
    {"cache_implementation": "dynamic"},
    {"prefill_chunk_size": 1},
    {"renormalize_logits": True, "remove_invalid_values": True},
    {"return_dict_in_generate": True, "output_scores": True, "output_logits": True, "output_hidden_states": True},
    {"synced_gpus": False, "disable_compile": True, "guidance_scale": 1, "num_beam_groups": 1, "token_healing": False},
    {"top_k": np.int64(1)},
    {"temperature": 1e-30},
    {"min_p": 1.0},
]
REFUSED = {
    "guidance_scale": 1.5,
    "negative_prompt_ids": torch.ones(1, 1, dtype=torch.long),
    "token_healing": True,
    "assistant_model": object(),
    "assistant_early_exit": 1,
    "prompt_lookup_num_tokens": 2,
    "penalty_alpha": 0.5,
    "dola_layers": "high",
    "num_beam_groups": 2,
    "force_words_ids": [[5]],
    "inputs_embeds": torch.zeros(1, 1, 32),
    "cache_implementation": "paged",
    "temperature": 1e-45,
    "repetition_penalty": 1e-45,
    "inputs": torch.ones(2, 1, dtype=torch.long),
    "temperatur": 1.0,
}


@pytest.fixture(scope="module")
def in_pairs(space):
    return LatentSpace(space.model, space.processor, batch_size=2)


def test_an_argument_does_what_it_does_in_one_call_of_generate(in_pairs):
    latents, plain = in_pairs.encode(TEXTS), in_pairs.reconstruct(TEXTS)
    for options in changing(in_pairs):
        ids = in_pairs.model.generate(latents=latents, tokenizer=in_pairs.processor.tokenizer, **options)
        wanted = in_pairs.processor.batch_decode(ids, skip_special_tokens=True)
        assert in_pairs.decode(latents, **options) == wanted != plain, options


@pytest.mark.parametrize("options", SAME, ids=lambda options: ",".join(options))
def test_an_argument_that_should_change_nothing(in_pairs, options):
    assert in_pairs.reconstruct(TEXTS, **options) == in_pairs.reconstruct(TEXTS)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_work_is_refused_by_name(in_pairs, name):
    with pytest.raises(ValueError, match=name):
        in_pairs.reconstruct(TEXTS, **{name: REFUSED[name]})


@pytest.mark.parametrize("name", ["min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"])
def test_any_warper_turns_sampling_on(build, name):
    space = LatentSpace(*build(), quiet=True)
    value = 0.9 if name == "typical_p" else 1e-4
    assert len(set(space.decode(torch.zeros(4, 8), seed=0, max_new_tokens=4, **{name: value}))) == 4


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"do_sample": True, "num_return_sequences": 2}], ids=str)
def test_allowed_tokens_are_asked_for_by_the_callers_row(in_pairs, options):
    words = ["dog", "girl", "sailor", "pilot", "river"]
    tokens = [ids[1] for ids in in_pairs.processor(words, padding=False)["input_ids"]]
    written = in_pairs.reconstruct(
        TEXTS, prefix_allowed_tokens_fn=lambda row, ids: [tokens[row]], max_new_tokens=1, **options
    )
    assert written == [word for word in words for _ in range(options.get("num_return_sequences", 1))]


def test_a_streamer_gets_one_sentence_after_another(in_pairs):
    streamer = TextIteratorStreamer(in_pairs.processor.tokenizer, skip_special_tokens=True, timeout=5)
    written = in_pairs.reconstruct(TEXTS[:2], streamer=streamer)
    assert ["".join(streamer).strip() for _ in written] == written


def test_no_parameter_of_generate_has_been_missed(in_pairs):
    tried = {name for options in [*changing(in_pairs), *SAME, REFUSED] for name in options}
    elsewhere = {"prefix_allowed_tokens_fn", "streamer", "negative_prompt_attention_mask", "custom_generate"}
    assert signature(GenerationMixin.generate).parameters.keys() - tried - elsewhere == {"self", "kwargs"}


def test_a_callers_own_ending_is_no_cut(in_pairs, caplog):
    in_pairs.reconstruct(TEXTS, stop_strings=[" the"])
    assert "were cut" not in caplog.text


@pytest.mark.parametrize("cell", [np.array, list, torch.tensor])
def test_a_tables_column_of_vectors_is_read(space, cell):
    column = pd.Series([cell(row) for row in space.encode(TEXTS).tolist()], index=range(9, 4, -1))
    for given in (column, column.to_numpy(), iter(column), pd.DataFrame(space.encode(TEXTS).numpy())):
        assert space.decode(given) == space.reconstruct(TEXTS)
    with pytest.raises(ValueError, match="encode them first"):
        space.decode(pd.Series(TEXTS))


@pytest.mark.parametrize("architecture", ["optimus", "worded", "lstm", "cvae"])
@pytest.mark.parametrize("bf16", [None, False, True], ids=["untrained", "trained", "trained in bf16"])
def test_a_space_survives_what_is_done_to_python_objects(build_any, make_trainer, architecture, bf16):
    worded = {"learned_size": 8, "wording_tokens": 16} if architecture == "worded" else {}
    model, processor, data = build_any("optimus" if worded else architecture, **worded)
    if bf16 is not None:
        tuning = {"decoder_tuning": "lora"} if model.config.sub_configs else {}
        make_trainer(
            model, processor, data, max_steps=1, bf16=bf16, gradient_checkpointing=bool(tuning), **tuning
        ).train()
    space, texts = LatentSpace(model, processor, quiet=True), ["balk", "plump"] if architecture == "cvae" else TEXTS
    written = space.reconstruct(texts, max_new_tokens=4)
    for other in (pickle.loads(pickle.dumps(space)), copy.deepcopy(space)):
        assert other.reconstruct(texts, max_new_tokens=4) == written
        with torch.no_grad():
            for weights in other.model.parameters():
                weights.zero_()
        assert not torch.equal(other.encode(texts), space.encode(texts))
        assert space.reconstruct(texts, max_new_tokens=4) == written
    model.double()
    assert space.reconstruct(texts, max_new_tokens=4) == written and space.encode(texts).dtype == torch.float32
