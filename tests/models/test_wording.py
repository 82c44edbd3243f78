"""An Optimus model with a wording, below `LatentSpace`."""

import pytest
import torch
from tiny import DECODERS, INJECTIONS, SENTENCES, assert_same_weights
from transformers import AutoModel, TextIteratorStreamer, Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, OptimusForVAE
from optimus_hf.data.collator import TextCollator
from optimus_hf.latent.wording import with_blank

WORDED = {"learned_size": 8, "wording_tokens": 36}
WIDTH = 2 * 8 + 6 * 37
UNSEEN = ["Send $250 to Maria.", "a a a a a", "Zoë said 你好 😀", "x", "<|endoftext|> too"]


def encoded(model, processor, texts=UNSEEN):
    with torch.no_grad():
        return model.encode(**processor(texts, return_tensors="pt")).mean


def moved(latents):
    return latents + with_blank(torch.randn(len(latents), 8, generator=torch.Generator().manual_seed(0)), WIDTH)


@pytest.mark.parametrize(("decoder", "injection"), [*zip(DECODERS, INJECTIONS, strict=True)])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 0}, {"use_cache": False}, {"cache_implementation": "static"}],
    ids=str,
)
def test_any_decoder_writes_an_unmoved_wording(build, decoder, injection, options):
    model, processor = build(decoder=decoder, injection=injection, decode_length=2, **WORDED)
    ids = model.generate(latents=encoded(model, processor).half(), **options)
    assert processor.batch_decode(ids, skip_special_tokens=True) == UNSEEN


@pytest.mark.parametrize("worded", [False, True])
def test_a_shortlist_changes_nothing_but_the_choice_of_tokens(build, worded):
    model, processor = build(**WORDED)
    z = moved(encoded(model, processor))
    z = z if worded else with_blank(z[:, :8], WIDTH)
    every, few = torch.arange(model.config.decoder.vocab_size).flip(0), torch.arange(20, 30)

    def write(**options):
        return model.generate(latents=z, max_new_tokens=6, **options)

    assert write(_vocabulary=every).equal(write())
    offered = model._inject(z, few).shortlist.tokens.tolist()
    assert set(few.tolist()) <= set(offered) and (len(offered) > len(few)) == worded
    if worded:
        assert set(write(_vocabulary=few)[:, 1:].flatten().tolist()) <= {*offered, processor.tokenizer.pad_token_id}
    else:
        assert write(_vocabulary=few).equal(write(suppress_tokens=sorted({*every.tolist()} - {*offered})))


def test_streamers_prompts_and_bans_are_honoured(build):
    model, processor = build(**WORDED)
    z, ids = encoded(model, processor)[:1], processor(UNSEEN[0], return_tensors="pt")["input_ids"]
    streamer = TextIteratorStreamer(processor.tokenizer, skip_special_tokens=True)
    model.generate(latents=z, streamer=streamer)
    assert "".join(streamer).strip() == UNSEEN[0]
    assert model.generate(ids[:, :4], latents=z).equal(ids)
    assert ids[0, 3] not in model.generate(latents=z, suppress_tokens=[int(ids[0, 3])])


@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 2}])
def test_an_edit_is_the_same_with_the_cache_and_in_any_batch(build, options):
    model, processor = build(**WORDED)
    z = moved(encoded(model, processor))
    z[1, 8:] = 0

    def write(latents, **more):
        ids = model.generate(latents=latents, max_new_tokens=8, **options, **more)
        return processor.batch_decode(ids, skip_special_tokens=True)

    assert write(z) == write(z, use_cache=False) == [text for row in z for text in write(row)]
    assert write(z) != write(with_blank(z[:, :8], WIDTH))


def test_the_score_is_that_of_the_logits_which_see_no_later_token(build):
    model, processor = build(**WORDED)
    z = moved(encoded(model, processor, SENTENCES[:5]))
    z[0], z[1, 8:] = encoded(model, processor, SENTENCES[1:2])[0], 0
    batch = processor(SENTENCES[1:6], return_tensors="pt")
    ids, nll = batch["input_ids"], model(**batch, latents=z.requires_grad_()).nll
    logits = model(input_ids=ids, latents=z).logits
    expected = torch.nn.functional.cross_entropy(logits[:, :-1].mT, batch["labels"][:, 1:], reduction="none")
    torch.testing.assert_close(nll, expected.sum(1), atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(logits[2:].logsumexp(2), torch.zeros(3, ids.shape[1]), atol=1e-5, rtol=0)
    torch.testing.assert_close(model(input_ids=ids[:, :3], latents=z).logits, logits[:, :3], atol=1e-4, rtol=1e-5)
    assert model(input_ids=ids, latents=z).hidden_states is None
    assert model(input_ids=ids, latents=z, return_dict=False)[0].equal(logits)
    assert nll[0] < 1e-3 < nll[1:].min()
    assert torch.autograd.grad(nll.sum(), z)[0][1:, :8].all()


def test_a_cache_outside_generate_is_refused(build):
    model, processor = build(**WORDED)
    z, ids = encoded(model, processor)[:1], torch.tensor([[0]])
    name, cache = list(model(input_ids=ids, latents=z, use_cache=True).items())[1]
    with pytest.raises(ValueError, match="needs all the tokens"):
        model(input_ids=ids, latents=z, **{name: cache})


def test_no_likelihood_gets_the_wording_for_free(build):
    model, processor = build(**WORDED)
    plain, _ = build()
    assert not plain.load_state_dict(model.state_dict(), strict=False).missing_keys
    batch, outputs = processor(SENTENCES[:6], return_tensors="pt"), []
    for each in (model, plain):
        torch.manual_seed(0)
        outputs.append(each(**batch))
    torch.testing.assert_close(*((each.loss, each.nll, each.kl) for each in outputs))
    torch.testing.assert_close(model.encode(**batch).kl().sum(1), outputs[1].kl)


def test_the_editor_sends_no_gradient_into_the_vae(build, make_trainer):
    class Checked(BetaScheduleCallback):
        def on_step_begin(self, *args, model, processing_class, **kwargs):
            model.train()(**processing_class(SENTENCES[:8], return_tensors="pt")).editing.sum().backward()
            reached.update((name, weights.grad is not None) for name, weights in model.named_parameters())

    reached = {}
    make_trainer(*build(**WORDED), max_steps=1, trainer={"callbacks": [Checked()]}).train()
    assert reached and all(found == name.startswith("editor.") for name, found in reached.items())


@pytest.mark.parametrize(
    ("design", "settings"),
    [
        ({}, {"gradient_accumulation_steps": 2, "gradient_checkpointing": True}),
        ({"bn_gamma": 0.6}, {"bf16": True, "sampled_softmax": 50}),
        ({"contrastive": "ceae", "decoder": "llama"}, {}),
        ({"encoder": "xlnet"}, {"decoder_tuning": "lora", "freeze_embeddings": True}),
    ],
    ids=["accumulated", "bn", "ceae", "lora"],
)
def test_it_trains_resumes_and_reloads(build, make_trainer, tmp_path, design, settings):
    settings = {"save_strategy": "steps", "save_steps": 2, "prior_components": 2, **settings}
    whole, resumed = (make_trainer(*build(**WORDED, **design), **settings) for _ in range(2))
    model, processor = whole.model, whole.processing_class
    before, editor = encoded(model, processor), {name: w.clone() for name, w in model.editor.named_parameters()}
    whole.train()
    assert not any(weights.equal(editor[name]) for name, weights in model.editor.named_parameters())
    assert whole.state.log_history[0]["editing"] > 0 and model.prior.sample(1).shape == (1, 8)
    resumed.train(resume_from_checkpoint=str(tmp_path / "run/checkpoint-2"))
    assert_same_weights(model, resumed.model)
    for name, options in {"whole": {}, "small": {"delta": True, "quantize": True}}.items():
        model.save_pretrained(tmp_path / name, **options)
        loaded = AutoModel.from_pretrained(tmp_path / name, dtype=torch.bfloat16 if options else None)
        assert encoded(loaded, processor)[:, 16:].equal(before[:, 16:])
        assert processor.batch_decode(loaded.generate(latents=before), skip_special_tokens=True) == UNSEEN


def test_the_stock_trainer_needs_the_callback_and_the_processor(build, tmp_path, caplog):
    def train(callbacks, given):
        model, processor = build(**WORDED)
        before = model.editor.score.weight.clone()
        arguments = TrainingArguments(tmp_path, max_steps=1, save_strategy="no", use_cpu=True, disable_tqdm=True)
        options = {"callbacks": callbacks, "processing_class": processor if given else None}
        Trainer(model, arguments, TextCollator(processor), SENTENCES, **options).train()
        return not model.editor.score.weight.equal(before)

    assert train([BetaScheduleCallback()], given=True) and "editor learns nothing" not in caplog.text
    assert not train([], given=True) and "editor learns nothing" in caplog.text
    with pytest.raises(ValueError, match="processing_class"):
        train([BetaScheduleCallback()], given=False)


def test_the_sizes(backbone, caplog):
    def sizes(**settings):
        config = OptimusForVAE.from_encoder_decoder_pretrained(backbone("bert"), backbone("gpt2"), **settings).config
        return config.latent_size, config.learned_size, config.wording_tokens

    assert sizes() == (32, 32, 0) and sizes(learned_size=5) == (5, 5, 0)
    assert sizes(**WORDED) == (WIDTH, 8, 36) and "plain model" not in caplog.text
    assert sizes(**WORDED, latent_size=12) == (12, 12, 0) and "plain model" in caplog.text
    for bad in (
        {"latent_size": 64, "wording_tokens": 4},
        {"wording_tokens": -1},
        {"learned_size": 0},
        {"learned_size": 4, "latent_size": 8},
    ):
        with pytest.raises(ValueError, match=r"wording_tokens|learned_size"):
            sizes(**bad)


def test_the_best_checkpoint_is_not_chosen_by_a_stored_sentence(build, make_trainer):
    settings = {"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 1, "max_steps": 1}
    settings |= {"load_best_model_at_end": True, "metric_for_best_model": "exact_match"}
    trainer = make_trainer(*build(decode_length=2, **WORDED), trainer={"eval_dataset": SENTENCES[:2]}, **settings)
    trainer.train()
    assert (trainer.state.log_history[1]["eval_exact_match"], trainer.state.best_metric) == (1, 0)
