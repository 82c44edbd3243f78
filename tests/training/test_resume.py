import hashlib
import json
import signal

import pytest
from datasets import Dataset
from tiny import SENTENCES, assert_same_weights
from transformers import TrainerCallback

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor

DATA = SENTENCES[:30]  # four steps an epoch
RUNS = {
    "cyclical": ({}, {"beta_cycles": 2}),
    "learned": ({"mean_norm": "batch"}, {"beta_schedule": "learned", "target_kl": 2.0}),
    "lora": ({}, {"decoder_tuning": "lora", "encoder_tuning": "lora", "new_weights_learning_rate": 5e-3}),
    "accumulated": ({}, {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}),
    "shuffled": ({}, {"train_sampling_strategy": "random"}),
}


def history(trainer):
    return [(entry["nll"], entry["kl"], entry["beta"]) for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_equals_an_unbroken_one(build, make_trainer, tmp_path, name):
    design, settings = RUNS[name]
    model, processor = build(**design)  # with dropout and sampling noise
    unbroken = make_trainer(model, processor, DATA, max_steps=10, save_strategy="steps", save_steps=2, **settings)
    unbroken.train()
    for step in (2, 4, 6):  # inside the first epoch, at its end, inside the second
        checkpoint = str(tmp_path / f"run/checkpoint-{step}")
        start = OptimusForVAE.from_pretrained(checkpoint) if step == 6 else build(**design)[0]
        resumed = make_trainer(start, processor, DATA, max_steps=10, **settings)
        resumed.train(resume_from_checkpoint=checkpoint)
        assert history(resumed) == history(unbroken)
        assert_same_weights(start, model)


def test_a_checkpoint_with_adapters_is_a_plain_model(build, make_trainer, tmp_path):
    model, processor = build()
    make_trainer(model, processor, decoder_tuning="lora", save_strategy="steps").train()
    assert_same_weights(LatentSpace.from_pretrained(tmp_path / "run/checkpoint-4", device="cpu").model, model)


def test_the_best_checkpoint_is_loaded_with_its_adapters(build, make_trainer, tmp_path):
    model, processor = build()
    trainer = make_trainer(
        model,
        processor,
        trainer={"eval_dataset": SENTENCES},
        decoder_tuning="lora",
        eval_strategy="steps",
        save_strategy="steps",
        save_steps=1,
        load_best_model_at_end=True,
        greater_is_better=True,  # picks an early checkpoint
    )
    trainer.train()
    assert not trainer.state.best_model_checkpoint.endswith("checkpoint-4")
    assert_same_weights(model, OptimusForVAE.from_pretrained(trainer.state.best_model_checkpoint))


@pytest.mark.parametrize(
    ("design", "settings", "message"),
    [
        ({}, {}, "decoder_tuning='lora'"),
        ({}, {"decoder_tuning": "lora", "lora_rank": 2}, "lora_rank=16"),
        ({}, {"decoder_tuning": "lora", "lora_alpha": 2.0}, "lora_alpha=32"),
        ({}, {"decoder_tuning": "lora", "learning_rate": 0.5}, "learning_rate=0.001"),
        ({"decoder": "llama"}, {"decoder_tuning": "lora"}, "tokenizer is not the one"),
        ({"injection": "memory"}, {"decoder_tuning": "lora"}, "another design"),
        ({"latent_size": 4}, {"decoder_tuning": "lora"}, "another design"),
        ({"mean_norm": "layer"}, {"decoder_tuning": "lora"}, "another design"),
    ],
)
def test_resuming_another_run_is_refused(build, make_trainer, tmp_path, design, settings, message):
    make_trainer(*build(), decoder_tuning="lora", save_strategy="steps", save_steps=2).train()
    with pytest.raises(ValueError, match=message):
        make_trainer(*build(**design), **settings).train(str(tmp_path / "run/checkpoint-2"))


def test_other_changes_are_pointed_out(build, make_trainer, tmp_path, caplog):
    make_trainer(*build(), save_strategy="steps", save_steps=2).train()
    make_trainer(*build()).train(str(tmp_path / "run/checkpoint-2"))
    assert "unbroken" not in caplog.text
    make_trainer(*build(), beta_max=0.5).train(str(tmp_path / "run/checkpoint-2"))
    assert "beta_max=1.0, and this run has 0.5" in caplog.text


@pytest.mark.parametrize("other", [DATA, [text.replace("dog", "cat") for text in SENTENCES], SENTENCES[::-1]], ids=len)
@pytest.mark.parametrize("step", [2, 4])
def test_resuming_on_other_sentences_is_refused(build, make_trainer, tmp_path, other, step):
    make_trainer(*build(), save_strategy="steps", save_steps=2).train()
    with pytest.raises(ValueError, match="other sentences"):
        make_trainer(*build(), other).train(str(tmp_path / f"run/checkpoint-{step}"))
    spaced = [text.replace(" ", "  ") for text in SENTENCES]
    assert make_trainer(*build(), spaced).train(str(tmp_path / f"run/checkpoint-{step}")).global_step == 4


def test_a_checkpoint_that_recorded_only_lengths_is_checked_by_them(build, make_trainer, tmp_path, caplog):
    model, processor = build()
    make_trainer(model, processor, save_strategy="steps", save_steps=2).train()
    path = tmp_path / "run/checkpoint-2/training_args.json"
    saved = json.loads(path.read_text())
    del saved["train_text_fingerprint"]
    lengths = hashlib.sha256(str(processor.count_tokens(SENTENCES)).encode()).hexdigest()[:16]
    path.write_text(json.dumps(saved | {"train_data_fingerprint": lengths}))
    assert make_trainer(*build()).train(str(path.parent)).global_step == 4
    with pytest.raises(ValueError, match="other sentences"):
        make_trainer(*build(), DATA).train(str(path.parent))
    make_trainer(*build(), ["A  dog.", *SENTENCES]).train(str(path.parent))
    assert "cannot be checked" in caplog.text


def test_a_cvae_resumes_only_on_the_same_targets(build_any, make_trainer, tmp_path):
    model, processor, rows = build_any("cvae")
    make_trainer(model, processor, rows, save_strategy="steps", save_steps=2).train()
    other = [row | {"target_condition": "past"} for row in rows]
    with pytest.raises(ValueError, match="other sentences"):
        make_trainer(*build_any("cvae")[:2], other).train(str(tmp_path / "run/checkpoint-2"))


def test_the_command_refuses_to_resume_a_finished_run_on_another_file(cli, tmp_path):
    for name, texts in (("a.txt", SENTENCES), ("b.txt", SENTENCES[1:])):
        (tmp_path / name).write_text("\n".join(texts))
    flags = "--architecture", "lstm", "--hidden-size", 8, "--max-steps", 2, "--resume", "--output-dir", tmp_path / "run"
    assert cli("train", tmp_path / "a.txt", *flags)[0] == 0
    status, _, said = cli("train", tmp_path / "b.txt", *flags)
    assert status == 2 and "other sentences" in said
    assert "a.txt" in (tmp_path / "run/README.md").read_text()


@pytest.mark.parametrize("name", ["optimizer.pt", "scheduler.pt", "trainer_state.json", "model.safetensors"])
def test_a_half_written_checkpoint_is_refused(build, make_trainer, tmp_path, name):
    make_trainer(*build(), save_strategy="steps", save_steps=2).train()
    path = tmp_path / "run/checkpoint-2" / name
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="damaged"):
        make_trainer(*build()).train(str(path.parent))


@pytest.mark.parametrize("settings", [{}, {"gradient_accumulation_steps": 2}, {"dataloader_num_workers": 1}], ids=str)
def test_a_stream_resumes_exactly_in_any_pass(build, make_trainer, tmp_path, settings):
    stream = Dataset.from_dict({"text": DATA}).to_iterable_dataset(3).shuffle(1, buffer_size=5)
    model, processor = build()
    make_trainer(model, processor, stream, max_steps=10, save_strategy="steps", save_steps=3, **settings).train()
    for step in (3, 9, 10):
        resumed = make_trainer(*build(), stream, max_steps=10, **settings)
        resumed.train(str(tmp_path / f"run/checkpoint-{step}"))
        assert_same_weights(resumed.model, model)


def test_the_skipped_part_of_a_stream_is_not_tokenized(build, make_trainer, monkeypatch):
    stream = Dataset.from_dict({"text": DATA}).to_iterable_dataset()
    make_trainer(*build(), stream, max_steps=8, save_strategy="steps").train()
    resumed, calls, tokenize = make_trainer(*build(), stream, max_steps=10), [], OptimusProcessor.__call__

    def counted(self, *args, **kwargs):
        calls.append(resumed.is_in_train and resumed.state.global_step < 10)
        return tokenize(self, *args, **kwargs)

    monkeypatch.setattr(OptimusProcessor, "__call__", counted)
    resumed.train(resume_from_checkpoint=True)
    assert sum(calls) == 3  # the loader is one batch ahead


class Signals(TrainerCallback):
    def __init__(self, *numbers):
        self.numbers = numbers

    def on_pre_optimizer_step(self, args, state, control, **_):
        for number in self.numbers * (state.global_step == 2):
            signal.raise_signal(number)


@pytest.fixture
def handlers():
    """Ctrl-C as in a terminal, and a SIGTERM that does not end the tests."""

    def leave(*_):
        raise SystemExit

    ours = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: leave}
    before = {number: signal.signal(number, handler) for number, handler in ours.items()}
    yield
    assert {number: signal.signal(number, handler) for number, handler in before.items()} == ours


@pytest.mark.parametrize(
    ("numbers", "error"),
    [([signal.SIGINT], KeyboardInterrupt), ([signal.SIGTERM] * 2, SystemExit)],
    ids=["INT", "TERM"],
)
def test_a_signal_waits_for_a_checkpoint(build, make_trainer, tmp_path, handlers, numbers, error):
    settings = {"max_steps": 6, "decoder_tuning": "lora", "save_strategy": "steps"}
    with pytest.raises(error):
        make_trainer(*build(), trainer={"callbacks": [Signals(*numbers)]}, **settings).train()
    assert [path.name for path in tmp_path.glob("run/checkpoint-*")] == ["checkpoint-3"]
    resumed = make_trainer(*build(), **settings)
    resumed.train(resume_from_checkpoint=True)
    unbroken = make_trainer(*build(), **settings)
    unbroken.train()
    assert_same_weights(resumed.model, unbroken.model)


@pytest.mark.parametrize(("presses", "saving"), [(2, "steps"), (1, "no")])
def test_a_second_ctrl_c_or_a_run_without_checkpoints_stops_at_once(build, make_trainer, handlers, presses, saving):
    trainer = make_trainer(*build(), trainer={"callbacks": [Signals(*[signal.SIGINT] * presses)]}, save_strategy=saving)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    assert trainer.state.global_step == 2
    with pytest.raises(ValueError, match="no whole checkpoint"):
        trainer.train(resume_from_checkpoint=True)


def test_a_finished_run_keeps_its_objective(build, make_trainer):
    settings = {"beta_max": 0.3, "kl_threshold": 0.5, "length_weighted_loss": True, "save_strategy": "steps"}
    first, again = (make_trainer(*build(), **settings) for _ in range(2))
    first.train()
    again.train(resume_from_checkpoint=True)
    for name in ("beta", "kl_threshold", "length_weighted_loss", "training_run"):
        assert getattr(again.model.config, name) == getattr(first.model.config, name)


def test_a_stream_gets_settings_that_suit_it(build, make_trainer, tmp_path, caplog):
    model, processor = build(decode_length=4)
    stream = Dataset.from_dict({"text": DATA}).to_iterable_dataset(2)
    trainer = make_trainer(model, processor, stream, dataloader_num_workers=2, save_strategy="epoch", save_steps=2)
    trainer.train()
    assert "one loader worker" in caplog.text and (tmp_path / "run/checkpoint-2").is_dir()
    assert model.config.decode_length == max(processor.count_tokens(DATA))
