import json
import re

import pytest
import torch
from datasets import Dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import CORPUS, DECODERS, SENTENCES, assert_same_weights
from transformers import Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, OptimusForVAE, VAETrainer, VAETrainingArguments


def logged(trainer, key):
    return [entry[key] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("weighted", [False, True])
def test_accumulation_equals_one_large_batch(build, make_trainer, weighted):
    runs = []
    for size, accumulation in ((8, 1), (2, 4)):
        model, processor = build(dropout=0.0)
        trainer = make_trainer(
            model,
            processor,
            SENTENCES[:21],  # each epoch ends with 5 sentences: 2 + 2 + 1
            per_device_train_batch_size=size,
            gradient_accumulation_steps=accumulation,
            max_steps=6,
            optim="sgd",  # Adam, or clipping, would hide a gradient of the wrong scale
            max_grad_norm=0,
            beta_schedule="linear",
            kl_threshold=0.1,
            length_weighted_loss=weighted,
            sample_posterior=False,
        )
        trainer.train()
        runs.append(trainer)
    for key in ("loss", "nll", "kl", "beta", "grad_norm"):
        assert logged(runs[1], key) == pytest.approx(logged(runs[0], key), rel=1e-4)
    assert_same_weights(runs[0].model, runs[1].model, atol=1e-6)


def test_logs_and_evaluation(build, make_trainer, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", str(tmp_path / "board"))
    model, processor = build()
    data = Dataset.from_dict({"text": SENTENCES, "label": ["x"] * len(SENTENCES)})
    trainer = make_trainer(
        model,
        processor,
        data,
        trainer={"eval_dataset": data.remove_columns("label")},
        eval_strategy="steps",
        eval_steps=2,
        kl_threshold=1000.0,
        report_to="tensorboard",
    )
    trainer.train()
    assert logged(trainer, "beta") == [0, 0, 0, 1]
    assert logged(trainer, "loss") == pytest.approx(logged(trainer, "nll"))  # all the KL is under the threshold
    assert min(logged(trainer, "kl")) > 0.5  # and is logged all the same
    first, second = trainer.evaluate(), trainer.evaluate()
    assert first["eval_loss"] == second["eval_loss"] == pytest.approx(first["eval_reconstruction"] + first["eval_kl"])
    kl = model.encode(**processor(SENTENCES, return_tensors="pt")).kl().sum(1).mean()
    assert first["eval_kl"] == pytest.approx(kl.item())
    tags = EventAccumulator(str(tmp_path / "board")).Reload().Tags()["scalars"]
    assert {"train/loss", "train/nll", "train/kl", "train/beta", "eval/loss"} <= set(tags)


def test_evaluating_does_not_change_the_run(build, make_trainer):
    models = []
    for strategy in ("no", "steps"):
        model, processor = build()
        make_trainer(model, processor, trainer={"eval_dataset": SENTENCES}, eval_strategy=strategy).train()
        models.append(model)
    assert_same_weights(*models)


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize(
    ("encoder_tuning", "decoder_tuning", "freeze_embeddings"),
    [("full", "full", False), ("full", "lora", True), ("lora", "frozen", False), ("frozen", "full", True)],
)
def test_exactly_the_chosen_weights_train(
    build, make_trainer, tmp_path, decoder, encoder_tuning, decoder_tuning, freeze_embeddings
):
    tuning = {"encoder": encoder_tuning, "decoder": decoder_tuning}
    model, processor = build(decoder=decoder)
    before = {name: weights.clone() for name, weights in model.named_parameters()}
    trainer = make_trainer(
        model,
        processor,
        encoder_tuning=encoder_tuning,
        decoder_tuning=decoder_tuning,
        freeze_embeddings=freeze_embeddings,
    )
    trainer.train()

    def should_change(name):
        mode, module = tuning.get(name.split(".")[0], "full"), model.get_submodule(name.rpartition(".")[0])
        if mode == "lora":
            is_linear = type(module).__name__ in ("Linear", "Conv1D")
            return is_linear and name.endswith("weight") and module is not model.decoder.get_output_embeddings()
        embeddings = model.encoder.get_input_embeddings(), model.decoder.get_input_embeddings()
        return mode == "full" and not (freeze_embeddings and module in embeddings)

    after = dict(model.named_parameters())
    assert after.keys() == before.keys() and all(weights.requires_grad for weights in after.values())
    # Softmax ignores a bias on the keys, so its gradient is rounding error at most.
    names = [name for name in before if not name.endswith("key.bias")]
    assert [name for name in names if not torch.equal(before[name], after[name])] == list(filter(should_change, names))
    trainer.save_model()
    assert_same_weights(model, OptimusForVAE.from_pretrained(tmp_path / "run"))


def test_new_weights_have_their_own_rate(build, make_trainer):
    model, processor = build()
    make_trainer(model, processor, learning_rate=0.0, new_weights_learning_rate=0.01, decoder_tuning="lora").train()
    untrained = build()[0]
    assert_same_weights(model.encoder, untrained.encoder)
    for name in ("to_memory.linear", "posterior_head.linear", "decoder.transformer.h.0.mlp.c_fc"):
        assert not torch.equal(model.get_submodule(name).weight, untrained.get_submodule(name).weight)


def test_a_trainer_with_adapters_can_train_twice(build, make_trainer):
    trainer = make_trainer(*build(), decoder_tuning="lora")
    trainer.train()
    weights = trainer.model.decoder.transformer.h[0].mlp.c_fc.weight.clone()
    trainer.train()
    assert not torch.equal(trainer.model.decoder.transformer.h[0].mlp.c_fc.weight, weights)


def test_the_callback_gives_the_same_run_under_the_stock_trainer(build, make_trainer, tmp_path):
    objective = {"beta_schedule": "learned", "target_kl": 1.0, "kl_threshold": 0.05}
    common = {"max_steps": 4, "learning_rate": 1e-3, "train_sampling_strategy": "sequential", "use_cpu": True}
    ours = make_trainer(*build(), **objective, **common)
    ours.train()
    model, processor = build()
    Trainer(
        model,
        TrainingArguments(str(tmp_path / "stock"), remove_unused_columns=False, save_strategy="no", **common),
        data_collator=lambda rows: processor(rows, return_tensors="pt"),
        train_dataset=SENTENCES,
        callbacks=[BetaScheduleCallback(**objective)],
    ).train()
    assert model.config.beta == ours.model.config.beta != logged(ours, "beta")[0]
    assert_same_weights(model, ours.model)


@pytest.mark.parametrize("added_later", [False, True])
def test_a_users_callback_replaces_the_default(build, make_trainer, added_later):
    callback = BetaScheduleCallback(beta_schedule="linear")
    given = {} if added_later else {"callbacks": [callback]}
    trainer = make_trainer(*build(), trainer=given, beta_max=0.5, beta_cycles=2)
    if added_later:
        trainer.add_callback(callback)
    trainer.train()
    assert logged(trainer, "beta") == [0, 0.25, 0.5, 0.5]
    assert sum(isinstance(entry, BetaScheduleCallback) for entry in trainer.callback_handler.callbacks) == 1


@pytest.mark.slow
@pytest.mark.parametrize("target", [2.0, 8.0])
def test_learned_beta_steers_the_kl(build, make_trainer, target):
    trainer = make_trainer(
        *build(pooling="mean", dropout=0.0),
        CORPUS,
        beta_schedule="learned",
        target_kl=target,
        beta_max=2.0,
        max_steps=700,
        learning_rate=3e-3,
        logging_steps=100,
    )
    trainer.train()
    assert logged(trainer, "kl")[-1] == pytest.approx(target, rel=0.3)


def batch_widths(trainer):
    trainer.train()
    return [batch["attention_mask"].sum(1).unique().numel() for batch in trainer.get_train_dataloader()]


def test_batches_are_grouped_by_length_unless_the_mean_is_batch_normalised(build, make_trainer):
    data = ["A dog", "A dog sleeps in the garden."] * 32
    assert set(batch_widths(make_trainer(*build(), data))) == {1}
    assert set(batch_widths(make_trainer(*build(mean_norm="batch"), data))) == {2}


def test_batch_norm_never_gets_a_single_sentence(build, make_trainer, caplog):
    with pytest.raises(ValueError, match="two or more sentences"):
        make_trainer(*build(mean_norm="batch"), per_device_train_batch_size=1).train()
    assert make_trainer(*build(mean_norm="batch"), SENTENCES[:9]).train().global_step == 4
    assert "skips its last, short batch" in caplog.text


def test_a_stream_trains(build, make_trainer):
    stream = Dataset.from_dict({"text": SENTENCES}).to_iterable_dataset()
    trainer = make_trainer(*build(), stream, max_steps=20, learning_rate=5e-3)
    before = trainer.evaluate(SENTENCES)["eval_reconstruction"]  # the logs would compare batches of other lengths
    trainer.train()
    assert trainer.evaluate(SENTENCES)["eval_reconstruction"] < 0.9 * before


def test_bfloat16_autocast_keeps_float32_weights_and_nearly_the_same_loss(build, make_trainer):
    full = make_trainer(*build(dropout=0.0), bf16=False, sample_posterior=False)
    full.train()
    half = make_trainer(*build(dropout=0.0), bf16=True, sample_posterior=False)
    half.train()
    assert logged(half, "loss") != logged(full, "loss")
    assert logged(half, "loss") == pytest.approx(logged(full, "loss"), rel=0.02)
    assert half.model.dtype == torch.float32
    batch = half.processing_class(SENTENCES, return_tensors="pt")
    products = []
    half.model.decoder.lm_head.register_forward_hook(lambda module, inputs, output: products.append(output.dtype))
    half.model(**batch)
    assert products == [torch.float32]
    half.train()
    assert products[1:5] == [torch.bfloat16] * 4


@pytest.mark.parametrize("native", [False, True])
def test_the_tuned_defaults(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": native}, raising=False)
    arguments = VAETrainingArguments(use_cpu=True)
    assert (arguments.bf16, arguments.optim) == (native, "adamw_torch_fused")


def test_training_leaves_the_cache_on_and_room_for_the_longest_sentence(build, make_trainer, tmp_path):
    model, processor = build(decode_length=3)
    trainer = make_trainer(model, processor)
    trainer.train()
    trainer.save_model()
    loaded = OptimusForVAE.from_pretrained(tmp_path / "run")
    assert loaded.config.decode_length == max(processor.count_tokens(SENTENCES))
    assert model.generation_config.use_cache and loaded.generation_config.use_cache
    assert json.loads((tmp_path / "run/training_args.json").read_text())["beta_schedule"] == "cyclical"
    assert not list((tmp_path / "run").rglob("*.bin"))


@pytest.mark.parametrize("logging_steps", [1, 500])
def test_a_diverged_run_raises_and_saves_nothing(build, make_trainer, tmp_path, logging_steps):
    trainer = make_trainer(*build(), learning_rate=1e9, logging_steps=logging_steps, save_strategy="steps")
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        trainer.train()
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "train_dataset is empty"),
        ([*SENTENCES, ""], f"Sentence {len(SENTENCES) + 1} .* is empty"),
        ([*SENTENCES, "dog " * 50], "too long"),
        ([{"sentence": "A dog"}], "no 'text' column, only 'sentence'"),
        ({"train": SENTENCES}, "one split"),
    ],
)
def test_bad_data_is_refused_before_the_first_step(build, make_trainer, data, message):
    model, processor = build()
    with pytest.raises(ValueError, match=message):
        make_trainer(model, processor, data).train()
    assert_same_weights(model, build()[0])


def test_bad_set_ups_are_refused(build, make_trainer, tmp_path):
    model, processor = build()
    with pytest.raises(ValueError, match="must be VAETrainingArguments"):
        VAETrainer(model, TrainingArguments(str(tmp_path)))
    with pytest.raises(ValueError, match="processing_class"):
        make_trainer(model, None)
    with pytest.raises(ValueError, match="add_boundary_tokens"):
        make_trainer(model, build(add_boundary_tokens=True)[1])
    with pytest.raises(ValueError, match="label_smoothing_factor"):
        make_trainer(model, processor, label_smoothing_factor=0.1)


@pytest.mark.parametrize("names", [("bert", "gpt2"), ("distilbert", "llama"), ("roberta", "gpt_neox")])
@pytest.mark.parametrize("settings", [{}, {"decoder_tuning": "lora", "encoder_tuning": "frozen", "bf16": True}])
def test_only_the_longest_batch_is_recomputed_and_the_run_is_the_same(
    build, make_trainer, monkeypatch, names, settings
):
    texts, models, passes = ["A dog sleeps."] * 39 + ["A dog sleeps by the river and rests."], [], []
    for few_tokens in (10_000, 0):
        monkeypatch.setattr("optimus_hf.cpu.training._FEW_TOKENS", few_tokens)
        model, processor = build(*names, dropout=0.2)
        attention = next(part for part in model.decoder.modules() if type(part).__name__.endswith("Attention"))
        passes.append([])
        attention.register_forward_pre_hook(lambda part, _: passes[-1].append(part.training))
        make_trainer(model, processor, texts, max_steps=5, **settings).train()
        models.append(model)
    assert [sum(run) for run in passes] == [5, 6]
    assert_same_weights(*models)


def test_the_trainer_is_one_class_with_four_private_overrides():
    private = [name for name in vars(VAETrainer) if re.match("_[a-z]", name) and callable(getattr(Trainer, name, None))]
    assert VAETrainer.__bases__ == (Trainer,) and len(private) <= 4
    assert all(getattr(VAETrainer, name).__doc__.startswith("Private, as") for name in private)


@pytest.mark.parametrize("by", ["function", "subclass"])
def test_a_loss_of_ones_own_keeps_the_logs(build_any, make_trainer, monkeypatch, by):
    def loss(output, labels=None, num_items_in_batch=None):
        return output.nll.mean() + 1000 + 0 * (output.posterior.mean.sum() + output.latents.sum())

    trainer = make_trainer(*build_any("lstm"), trainer={"compute_loss_func": loss} if by == "function" else {})
    if by == "subclass":
        monkeypatch.setattr(trainer, "compute_loss", lambda model, inputs, **_: loss(model(**inputs)))
    trainer.train()
    logs = trainer.state.log_history[0]
    assert logs["loss"] == pytest.approx(logs["nll"] + 1000) and logs["kl"] > 0 and "beta" in logs
