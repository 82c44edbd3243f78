"""Families that have no entry in any table, and the trials that refuse a backbone."""

import shutil
import socket

import pytest
import torch
import torch.nn.functional as F
import transformers
from tiny import SENTENCES, assert_same_weights, save_backbone
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM

from optimus_hf import LatentSpace, OptimusConfig, OptimusForVAE, OptimusProcessor, get_recipe, tasks
from optimus_hf.models.optimus import modeling_optimus
from optimus_hf.space.judge import Judge
from optimus_hf.tasks.dialogue.contexts import context_batch
from optimus_hf.tasks.dialogue.modeling import OptimusForDialogue

TEXTS = SENTENCES[:6]


@pytest.mark.parametrize("family", ["modernbert", "mpnet", "t5", "bart", "gpt2"])
def test_an_encoder_gives_the_stock_states_to_the_vae_the_classifier_and_dialogue(build, backbone, tmp_path, family):
    model, processor = build(family, pooling="mean")
    stock = AutoModel.from_pretrained(backbone(family))
    stock = stock.encoder if family in ("t5", "bart") else stock
    alone = [processor(text, return_tensors="pt").encoder_input_ids for text in TEXTS]
    features = torch.cat([stock(ids).last_hidden_state.mean(1) for ids in alone])
    means = model.encode(**processor(TEXTS, return_tensors="pt")).mean
    torch.testing.assert_close(means, model.posterior_head(features).mean)

    LatentSpace(model, processor).save_pretrained(tmp_path / "vae")
    tasks.SentenceClassifier.from_pretrained(tmp_path / "vae", original_encoder=True).save_pretrained(tmp_path / "c")
    torch.testing.assert_close(tasks.SentenceClassifier.from_pretrained(tmp_path / "c").features(TEXTS), features)

    dialogue = OptimusForDialogue.from_vae(model)
    contexts = dialogue.encode_context(**context_batch(processor, [[text] for text in TEXTS], 30)).mean
    assert torch.allclose(contexts, means, atol=1e-5) == (family != "gpt2")  # whose sentences have no end token
    contexts.sum().backward()
    assert all(weight.grad is not None for weight in dialogue.context_layers.parameters())


@pytest.mark.parametrize("family", ["qwen3", "gemma2", "mistral", "phi", "opt", "granite", "bloom"])
def test_a_decoder_is_the_stock_one_and_scores_what_it_writes(build, backbone, family):
    model, processor = build(decoder=family, injection="embedding" if family == "bloom" else "both")
    ids, z = processor(TEXTS[5], return_tensors="pt").input_ids, torch.randn(2, 8)
    stock = AutoModelForCausalLM.from_pretrained(backbone(family), attn_implementation="eager")(ids).logits
    if model.to_memory is not None:
        no_slots = [(keys[:, :, :0], values[:, :, :0]) for keys, values in model.to_memory(z[:1])]
        torch.testing.assert_close(model.decoder(ids, latent_memory=no_slots).logits, stock)

    options = {"min_new_tokens": 6, "max_new_tokens": 6, "return_dict_in_generate": True, "output_logits": True}
    written = model.generate(latents=z, **options)
    losses = F.cross_entropy(torch.stack(written.logits, 2), written.sequences[:, 1:], reduction="none")
    torch.testing.assert_close(model(written.sequences, latents=z, labels=written.sequences).nll, losses.sum(1))
    assert not torch.allclose(*written.logits[0], atol=1e-3)

    judge, nats = Judge.of(model), F.cross_entropy(stock[0, :-2], ids[0, 1:-1], reduction="none")
    expected = 0.4 * nats.mean() + 0.3 * (nats - judge.rarity[ids[0, 1:-1]]).relu().sum()
    torch.testing.assert_close(judge.faults(processor.tokenizer, [" " + TEXTS[5]])[0], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("names", [("modernbert", "qwen3"), ("mpnet", "gemma2"), ("t5", "opt"), ("bart", "phi")])
def test_the_fast_recipe_trains_and_saves_a_delta(build, make_trainer, tmp_path, names):
    recipe = get_recipe("fast")
    model, processor = build(*names, **recipe.model | {"learned_size": 8, "wording_tokens": 15})
    batch = processor(TEXTS, return_tensors="pt")
    model.train()
    torch.testing.assert_close(
        *(model(**batch, latents=model.encode(**batch).mean).nll for _ in range(2))
    )  # no dropout
    settings = {"max_steps": 2, "encoder_tuning": "lora", "save_delta": True}
    trainer = make_trainer(model, processor, **recipe.training | settings)
    trainer.train()
    trainer.save_model()
    space = LatentSpace.from_pretrained(tmp_path / "run", device="cpu")
    assert space.model.config.backbones["encoder"]["fingerprint"]
    assert_same_weights(space.model, model, atol=1e-6)
    assert space.reconstruct(TEXTS) == TEXTS


def test_a_decoder_with_recurrent_layers_writes_on_after_a_row_ends(build):
    model, processor = build(decoder="lfm2")

    def end_the_first(_, __, logits):
        logits[:, :, processor.tokenizer.eos_token_id] = torch.tensor([[1e3], [-1e3]])

    model.get_output_embeddings().register_forward_hook(end_the_first)
    assert model.generate(latents=torch.ones(2, 8), max_new_tokens=3).shape == (2, 4)


def test_a_checkpoint_of_the_encoder_half_alone_is_complete(backbone, tmp_path):
    half = transformers.T5EncoderModel.from_pretrained(backbone("t5"))
    half.save_pretrained(tmp_path)
    assert_same_weights(OptimusForVAE.from_encoder_decoder_pretrained(tmp_path, backbone("gpt2")).encoder, half.encoder)
    half.save_pretrained(tmp_path, state_dict={k: v for k, v in half.state_dict().items() if "final" not in k})
    with pytest.raises(ValueError, match="lacks 1 weights, such as final_layer_norm"):
        OptimusForVAE.from_encoder_decoder_pretrained(tmp_path, backbone("gpt2"))


def test_what_a_family_cannot_do_is_refused_by_name(build, backbone, make_trainer, tmp_path):
    for family in ("bloom", "gpt_neo", "mamba"):
        with pytest.raises(ValueError, match=rf"'{family}' cannot be the decoder.*Set injection to 'embedding'"):
            build(decoder=family)
    with pytest.raises(ValueError, match=r"Dialogue .* albert"):
        OptimusForDialogue.from_vae(build("albert")[0])
    with pytest.raises(ValueError, match="sampled_softmax"):
        make_trainer(*build(decoder="granite"), sampled_softmax=20).train()
    names = backbone("bert"), save_backbone("opt", tmp_path / "narrow", word_embed_proj_dim=16)
    assert OptimusForVAE.from_encoder_decoder_pretrained(*names).generate(latents=torch.ones(32), max_length=3).numel()
    with pytest.raises(ValueError, match="Set wording_tokens to 0"):
        OptimusForVAE.from_encoder_decoder_pretrained(*names, wording_tokens=3)


@pytest.mark.parametrize(
    ("role", "model_type", "reason"),
    [("encoder", "vit", "not a text model"), ("decoder", "bert", "not a causal"), ("decoder", "new", "does not know")],
)
def test_a_model_of_another_kind_is_refused_before_its_weights_are_read(backbone, tmp_path, role, model_type, reason):
    (tmp_path / "config.json").write_text(f'{{"model_type": "{model_type}"}}')
    names = {"encoder": backbone("bert"), "decoder": backbone("gpt2"), role: tmp_path}
    for kind in (OptimusForVAE, OptimusProcessor):
        with pytest.raises(ValueError, match=f"'{model_type}' cannot be the {role}: .*{reason}"):
            kind.from_encoder_decoder_pretrained(**names)
    with pytest.raises(ValueError, match=reason):
        OptimusConfig(**{role: {"model_type": model_type}})


def peek(model):
    model.decoder.transformer.ln_f.register_forward_hook(lambda _, __, states: states + 1e-6 * states.flip(1))


def lose_the_memory(model):
    def detach(_, args, kwargs):
        return args, kwargs | {"latent_memory": [(k.detach(), v.detach()) for k, v in kwargs["latent_memory"]]}

    model.decoder.transformer.register_forward_pre_hook(detach, with_kwargs=True)


def add_a_term(model):
    add = lambda _, args, kwargs: (args, kwargs | {"s_aux": torch.ones(4)})  # noqa: E731
    model.decoder.transformer.register_forward_pre_hook(add, with_kwargs=True)


def sharpen(model):
    model.decoder.register_forward_hook(lambda _, __, output: setattr(output, "logits", 1.1 * output.logits))


def forget(model):
    model.decoder.register_forward_hook(lambda _, __, output: type(output)(logits=output.logits))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (peek, "sees the tokens that it is to predict"),
        (lose_the_memory, "cannot read memory slots"),
        (add_a_term, "cannot apply s_aux"),
        (sharpen, "does more than"),
        (forget, "cache"),
        (lambda model: model.decoder.add_module("spare", nn.Linear(1, 1)), "decoder: .* such as spare.weight"),
        (lambda model: model.encoder.add_module("spare", nn.Linear(1, 1)), "encoder: .* such as spare.weight"),
        (lambda model: model.encoder.register_forward_hook(lambda *_: {}), "no hidden states"),
    ],
)
def test_a_backbone_is_refused_by_what_it_does(build, fault, reason):
    model, _ = build()
    fault(model)
    with pytest.raises(ValueError, match=reason):
        OptimusForVAE(model.config, model.encoder, model.decoder)


def test_an_encoder_that_reads_padding_gets_a_warning(build, caplog):
    model, _ = build(pooling="mean")
    assert "reads padding" not in caplog.text
    unmask = lambda _, args, kwargs: (args, kwargs | {"attention_mask": None})  # noqa: E731
    model.encoder.register_forward_pre_hook(unmask, with_kwargs=True)
    OptimusForVAE(model.config, model.encoder, model.decoder)
    assert "reads padding" in caplog.text


def test_the_trials_leave_no_trace(build, monkeypatch):
    config, states = build()[0].config, []
    for _ in range(2):
        torch.manual_seed(0)
        model = OptimusForVAE(config)
        assert all(part.training for part in model.modules()) and all(p.grad is None for p in model.parameters())
        states.append((model.state_dict(), torch.get_rng_state()))
        monkeypatch.setattr(modeling_optimus, "try_backbones", lambda *_: None)
    torch.testing.assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_trials_run_in_any_mode_and_precision(build, mode):
    with mode():
        assert build("t5", "gemma2", dtype=torch.bfloat16)[0].dtype == torch.bfloat16
        with pytest.raises(ValueError, match="memory slots"):
            build(decoder="bloom")


def test_hub_options_reach_each_backbone_and_the_token_is_not_saved(backbone, tmp_path, monkeypatch):
    cache, commits = tmp_path / "cache", {"bert": "a" * 40, "gpt2": "b" * 40}
    for family, commit in commits.items():
        shutil.copytree(backbone(family), cache / f"models--maker--{family}/snapshots/{commit}")
        (cache / f"models--maker--{family}/refs").mkdir()
        (cache / f"models--maker--{family}/refs/{family}-v1").write_text(commit)
    calls, download = [], transformers.utils.hub.hf_hub_download
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("the network was used"))
    monkeypatch.setattr(
        transformers.utils.hub,
        "hf_hub_download",
        lambda *args, **given: calls.append(given) or download(*args, **given),
    )
    names, local = ("maker/bert", "maker/gpt2"), {"cache_dir": cache, "local_files_only": True}
    options = {"revision": ("bert-v1", "gpt2-v1"), "token": "hf_not_a_real_token", **local}
    built = [kind.from_encoder_decoder_pretrained(*names, **options) for kind in (OptimusForVAE, OptimusProcessor)]
    assert {call["token"] for call in calls} == {options["token"]}
    assert [source["revision"] for source in built[0].config.backbones.values()] == [*commits.values()]

    LatentSpace(*built).save_pretrained(tmp_path / "delta", delta=True)
    files = [path for path in (tmp_path / "delta").rglob("*") if path.is_file()]
    assert [path for path in files if options["token"].encode() in path.read_bytes()] == []
    loaded = OptimusForVAE.from_pretrained(tmp_path / "delta", **local)
    assert_same_weights(loaded, built[0])
    assert Judge.of(loaded) is not None
    with pytest.raises(ValueError, match="maker/gpt2"):
        OptimusForVAE.from_encoder_decoder_pretrained(*names, revision="bert-v1", **local)
    with pytest.raises(ValueError, match="revision must be"):
        OptimusProcessor.from_encoder_decoder_pretrained(*names, revision={"encoder": "bert-v1"}, **local)
