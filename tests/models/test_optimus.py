import pytest
import torch
import torch.nn.functional as F
from tiny import DECODERS, ENCODERS, POSITIONS, SENTENCES
from transformers import AutoModel, AutoModelForCausalLM, DynamicCache

from optimus_hf import OptimusForVAE

TEXTS = SENTENCES[:6]


def logits(model, ids, latents):
    return model(input_ids=ids, latents=latents).logits


@pytest.mark.parametrize(("encoder", "pooling"), [*((name, None) for name in ENCODERS), ("xlnet", "mean")])
def test_padding_changes_nothing(build, encoder, pooling):
    model, processor = build(encoder, pooling=pooling)
    batch = processor(TEXTS, return_tensors="pt")
    posterior = model.encode(**batch)
    together = model(**batch, latents=posterior.mean)
    assert posterior.mean.shape == posterior.logvar.shape == posterior.sample().shape == posterior.kl().shape == (6, 8)
    for row, text in enumerate(TEXTS):
        alone = processor(text, return_tensors="pt")
        torch.testing.assert_close(model.encode(**alone).mean[0], posterior.mean[row])
        torch.testing.assert_close(model(**alone, latents=posterior.mean[row]).nll[0], together.nll[row])


@pytest.mark.parametrize("decoder", DECODERS)
def test_the_end_token_is_scored_and_padding_is_not(build, decoder):
    model, processor = build(decoder=decoder)
    assert processor.tokenizer.pad_token_id == processor.tokenizer.eos_token_id
    latents = torch.randn(6, 8)
    nll = model(**processor(TEXTS, return_tensors="pt"), latents=latents).nll
    for row, text in enumerate(TEXTS):
        ids = processor(text, return_tensors="pt").input_ids
        assert ids[0, -1] == processor.tokenizer.eos_token_id
        expected = F.cross_entropy(logits(model, ids, latents[row])[0, :-1], ids[0, 1:], reduction="sum")
        torch.testing.assert_close(nll[row], expected)


def test_only_scored_positions_reach_the_vocabulary(build):
    model, processor = build()
    shapes = []
    model.decoder.lm_head.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape[:-1]))
    batch = processor(TEXTS, return_tensors="pt")
    assert list(model(**batch)) == ["loss", "nll", "kl", "posterior", "latents"]
    assert shapes == [(batch.attention_mask.sum() - 6,)]


def test_training_uses_the_objective_and_evaluation_the_elbo(build):
    model, processor = build(dropout=0.0, beta=0.3, kl_threshold=0.2, length_weighted_loss=True, sample_posterior=False)
    batch = processor(TEXTS, return_tensors="pt")
    posterior = model.encode(**batch)
    kl, nll = posterior.kl(), model(**batch, latents=posterior.mean).nll
    assert (kl < 0.2).any() and (kl > 0.2).any()

    evaluated = model(**batch)
    assert not torch.allclose(evaluated.nll, nll)  # it samples
    torch.testing.assert_close(evaluated.loss, (evaluated.nll + kl.sum(1)).mean())

    trained = model.train()(**batch)
    torch.testing.assert_close(trained.kl, kl.sum(1))
    expected = nll / batch.attention_mask.sum(1) + 0.3 * torch.where(kl > 0.2, kl, 0).sum(1)
    torch.testing.assert_close(trained.loss, expected.mean())


@pytest.mark.parametrize(
    ("decoder", "injection", "attention"),
    [
        ("gpt2", "memory", "eager"),
        ("llama", "both", "sdpa"),
        ("gpt_neox", "embedding", "eager"),
        ("gpt2", "embedding", "sdpa"),
    ],
)
def test_logits_depend_on_z_and_not_on_later_tokens(build, tmp_path, decoder, injection, attention):
    model, processor = build(decoder=decoder, injection=injection, memory_slots=3)
    model.save_pretrained(tmp_path)
    model = OptimusForVAE.from_pretrained(tmp_path, attn_implementation=attention)
    ids, z = processor(TEXTS[5], return_tensors="pt").input_ids, torch.randn(1, 8)
    changed = ids.clone()
    changed[0, 4] += 1
    before, after = logits(model, ids, z), logits(model, changed, z)
    assert torch.equal(before[:, :4], after[:, :4])
    assert not torch.allclose(before[:, 4:], after[:, 4:])
    assert ((before - logits(model, ids, -z)).abs().amax(-1) > 1e-3).all()


@pytest.mark.parametrize(("decoder", "slots"), [("gpt2", 1), ("llama", 3), ("gpt_neox", 1)])
def test_memory_equals_a_prefilled_cache_on_the_stock_decoder(build, backbone, decoder, slots):
    model, processor = build(decoder=decoder, injection="memory", memory_slots=slots)
    ids, z = processor(TEXTS[5], return_tensors="pt").input_ids, torch.randn(1, 8)
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(model.to_memory(z)):
        assert torch.equal(keys, values) == (slots == 1)
        cache.update(keys, values, layer)
    stock = AutoModelForCausalLM.from_pretrained(backbone(decoder))
    name = "cache" if "cache" in stock(ids) else "past_key_values"
    positions = torch.arange(ids.shape[1])[None] + (slots == 1)
    expected = stock(ids, position_ids=positions, **{name: cache}).logits
    torch.testing.assert_close(logits(model, ids, z), expected)


@pytest.mark.parametrize("decoder", DECODERS)
def test_gradient_checkpointing_changes_no_gradient(build, decoder):
    results = []
    for checkpointed in (False, True):
        model, processor = build(decoder=decoder, injection="memory", memory_slots=2)
        if checkpointed:
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        calls = []
        mlp = next(module for name, module in model.decoder.named_modules() if name.endswith("mlp"))
        mlp.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        loss = model.train()(**processor(TEXTS, return_tensors="pt")).loss
        loss.backward()
        assert len(calls) == 1 + checkpointed
        results.append((loss, {name: parameter.grad for name, parameter in model.named_parameters()}))
    torch.testing.assert_close(*results)
    assert (model.to_memory.linear.weight.grad.view(2, -1).abs().amax(1) > 0).all()  # each layer's slice


def test_building_keeps_the_pretrained_weights(build, backbone):
    model, _ = build(add_boundary_tokens=True)
    torch.testing.assert_close(model.encoder.state_dict(), AutoModel.from_pretrained(backbone("bert")).state_dict())
    for name, weights in AutoModelForCausalLM.from_pretrained(backbone("gpt2")).state_dict().items():
        assert torch.equal(model.decoder.state_dict()[name][: len(weights)], weights)


def test_an_incomplete_backbone_is_refused(backbone, tmp_path):
    encoder = AutoModel.from_pretrained(backbone("bert"))
    encoder.save_pretrained(tmp_path, state_dict={k: v for k, v in encoder.state_dict().items() if "layer.1" not in k})
    with pytest.raises(ValueError, match=r"lacks 16 weights, such as encoder\.layer\.1"):
        OptimusForVAE.from_encoder_decoder_pretrained(tmp_path, backbone("gpt2"))


def test_new_weights_start_as_configured(build):
    model, _ = build(latent_size=64, initializer_range=0.3, injection_initializer_range=0.01)
    deviations = [layer.weight.std().item() for layer in (model.posterior_head.linear, model.to_memory.linear)]
    assert deviations == pytest.approx([0.3, 0.01], rel=0.1)


@pytest.mark.parametrize(("norm", "axis"), [("batch", 0), ("layer", 1)])
def test_the_mean_is_normalised(build, norm, axis):
    model, processor = build(mean_norm=norm, pooling="mean")
    mean = model.train().encode(**processor(SENTENCES, return_tensors="pt")).mean
    assert mean.mean(axis).abs().max() < 1e-4
    assert (mean.var(axis, correction=0) - 1).abs().max() < 1e-2


def test_switching_the_attention_cannot_drop_the_latent(build):
    model, processor = build()
    model.set_attn_implementation("sdpa")
    batch = processor(TEXTS, return_tensors="pt")
    with pytest.raises(ValueError, match="would ignore the latent"):
        model(**batch)
    model.decoder.set_attn_implementation("latent_memory")
    assert model(**batch).loss.isfinite()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"injection": "prefix"}, "both, memory, embedding"),
        ({"latent_size": 0}, "latent_size"),
        ({"latent_size": "8"}, "latent_size"),
        ({"latent_dim": 8}, "Unknown setting 'latent_dim'.*latent_size"),
        ({"memory_slots": 0}, "memory_slots"),
        ({"dropout": 2}, "dropout"),
        ({"mean_norm": "layer", "latent_size": 2}, "Layer norm"),
        ({"encoder": "distilbert", "pooling": "pooler"}, "no pooler"),
    ],
)
def test_bad_settings_are_refused(build, settings, message):
    with pytest.raises(ValueError, match=message):
        build(**settings)


def test_bad_inputs_are_refused(build):
    model, processor = build()
    batch = processor(TEXTS, return_tensors="pt")
    with pytest.raises(ValueError, match="latent size is 8"):
        model(**batch, latents=torch.zeros(6, 9))
    with pytest.raises(ValueError, match="4 latents for 6 sentences"):
        model(**batch, latents=torch.zeros(4, 8))
    with pytest.raises(ValueError, match="needs a latent"):
        model(input_ids=batch.input_ids)
    with pytest.raises(ValueError, match=f"the encoder takes {POSITIONS}"):
        model.encode(torch.ones(1, POSITIONS + 1, dtype=torch.long))
