import pytest
import torch
from tiny import POSITIONS, SENTENCES
from transformers import GenerationConfig


@pytest.fixture
def latents():
    return torch.randn(3, 8, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("decoder", "injection", "slots"),
    [("gpt2", "both", 1), ("llama", "memory", 3), ("gpt_neox", "embedding", 1), ("gemma2", "both", 3)],
)
def test_cached_decoding_equals_uncached(build, latents, decoder, injection, slots):
    model, _ = build(decoder=decoder, injection=injection, memory_slots=slots)
    widths = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    options = {"latents": latents, "max_new_tokens": 6, "return_dict_in_generate": True, "output_logits": True}
    cached, uncached = model.generate(**options), model.generate(**options, use_cache=False)
    assert widths == [1] * 6 + [1, 2, 3, 4, 5, 6]
    static = model.generate(**options, cache_implementation="static")
    scored = model(input_ids=cached.sequences[:, :-1], latents=latents).logits
    for other in (uncached, static):
        assert torch.equal(cached.sequences, other.sequences)
        torch.testing.assert_close(cached.logits, other.logits)
    torch.testing.assert_close(torch.stack(cached.logits, 1), scored)


@pytest.mark.parametrize("decoder", ["gpt2", "mistral"])
def test_beams_keep_each_row_with_its_latent(build, latents, decoder):
    model, _ = build(decoder=decoder, memory_slots=2)
    options = {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 5, "min_new_tokens": 5}
    together = model.generate(latents=latents, **options)
    assert torch.equal(together, torch.cat([model.generate(latents=z, use_cache=False, **options) for z in latents]))


def test_a_prompt_is_continued(build, latents):
    model, _ = build()
    whole = model.generate(latents=latents.numpy(), max_new_tokens=6)
    assert torch.equal(model.generate(whole[:, :3], latents=latents, max_new_tokens=4), whole)


def test_lengths(build, latents):
    model, processor = build(decode_length=25)
    endless = {"latents": latents, "suppress_tokens": [processor.tokenizer.eos_token_id]}
    assert model.generate(**endless).shape == (3, 26)
    assert model.generate(**endless, max_length=5).shape == (3, 5)
    assert model.generate(**endless, generation_config=GenerationConfig(max_new_tokens=3)).shape == (3, 4)
    model.config.decode_length = 1000
    assert model.generate(**endless).shape == (3, POSITIONS)
    with pytest.raises(ValueError, match=f"max_new_tokens must be a whole number from 1 to {POSITIONS - 1}"):
        model.generate(**endless, max_new_tokens=POSITIONS)


@pytest.mark.parametrize(
    ("bad", "message"),
    [(None, "needs latents"), (torch.zeros(2, 7), "latent size is 8"), (torch.zeros(0, 8), "empty")],
)
def test_bad_latents_are_refused(build, bad, message):
    with pytest.raises(ValueError, match=message):
        build()[0].generate(latents=bad)


@pytest.mark.parametrize(
    ("decoder", "injection", "options"),
    [
        ("gpt2", "both", {}),
        ("llama", "memory", {"do_sample": True, "num_return_sequences": 2}),
        ("gpt_neox", "embedding", {"min_new_tokens": 3, "repetition_penalty": 1.1}),
        ("mistral", "both", {}),
    ],
)
def test_dropping_finished_rows_changes_nothing(build, decoder, injection, options):
    model, processor = build(decoder=decoder, injection=injection, memory_slots=2)
    end, rows = processor.tokenizer.eos_token_id, []

    def end_sooner(_, __, logits):
        rows.append(len(logits))
        logits[..., end] = logits[..., 50:90].amax(-1) + 0.3

    model.decoder.get_output_embeddings().register_forward_hook(end_sooner)
    latents = 2 * torch.randn(24, 8, generator=torch.Generator().manual_seed(1))
    torch.manual_seed(0)
    short_cut = model.generate(latents=latents, max_new_tokens=12, **options)
    assert rows[-1] < rows[0]
    rows.clear()
    torch.manual_seed(0)
    whole = model.generate(latents=latents, max_new_tokens=12, return_dict_in_generate=True, **options)
    assert rows[-1] == rows[0]
    assert torch.equal(short_cut, whole.sequences)


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}])
def test_latents_are_projected_once_a_call(build, latents, options):
    model, _ = build()
    calls = []
    model.to_memory.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(2):
        model.generate(latents=latents, min_new_tokens=5, max_new_tokens=5, **options)
    assert len(calls) == 2


def test_a_hook_can_steer_the_latent_between_tokens(build, latents):
    model, _ = build()
    plain, steps = model.generate(latents=latents, max_new_tokens=6), []

    def steer(_, args, kwargs):
        steps.append(1)
        return args, {**kwargs, "latents": -3 * kwargs["latents"]} if len(steps) > 2 else kwargs

    model.register_forward_pre_hook(steer, with_kwargs=True)
    steered = model.generate(latents=latents, max_new_tokens=6)
    steps.clear()
    assert torch.equal(steered, model.generate(latents=latents, max_new_tokens=6, output_scores=False))
    assert not torch.equal(steered, plain)


def test_greedy_search_gives_no_logits_to_finished_rows(space, monkeypatch):
    rows, forward = [], type(space.model)._predict
    monkeypatch.setattr(
        type(space.model), "_predict", lambda *args: rows.append(len((found := forward(*args)).logits)) or found
    )
    ids = space.model.generate(latents=space.encode(SENTENCES))
    ended = (ids[:, 1:] == space.processor.tokenizer.eos_token_id).cumsum(1) > 0
    assert rows == [len(ids), *(~ended).sum(0)[:-1].tolist()] and rows[-1] < rows[0]


def test_a_model_saved_to_use_no_cache_writes_the_same(build, latents):
    model, _ = build()
    cached = model.generate(latents=latents, max_new_tokens=6)
    model.generation_config.use_cache = False
    assert torch.equal(model.generate(latents=latents, max_new_tokens=6), cached)
