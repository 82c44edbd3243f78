"""What goes wrong on GPUs and on Windows, brought about on this CPU."""

import io
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny import SENTENCES
from torch.utils import backend_registration
from transformers import PreTrainedModel, Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, LatentSpace, OptimusForSequenceClassification, VAETrainingArguments
from optimus_hf.cli import main

POLISH = "Łukasz sings in 東京."


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="needs a later torch, with Python backends",
)
def test_a_pretend_accelerator_gives_the_cpus_results(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("OPTIMUS_HF_TRAINED", str(trained))
    session = Path(__file__).with_name("pretend_session.py")
    argv = sys.executable, "-m", "pytest", session, "-q", "-n0", "-pno:cacheprovider", f"--basetemp={tmp_path / 'temp'}"
    run = subprocess.run(argv, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_no_way_of_loading_asks_for_kernels_from_the_hub(build, build_any, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *rest, **more: asked.append(wanted))
    LatentSpace(*build_any("lstm")[:2]).save_pretrained(tmp_path / "lstm")
    for delta in (False, True):
        LatentSpace(*build()).save_pretrained(tmp_path / "optimus", delta=delta)
        LatentSpace.from_pretrained(tmp_path / "optimus")
        OptimusForSequenceClassification.from_pretrained(tmp_path / "optimus", original_encoder=delta)
    LatentSpace.from_pretrained(tmp_path / "lstm")
    assert set(asked) == {False}


@pytest.fixture
def two_gpus(monkeypatch):
    post_init = TrainingArguments.__post_init__

    def with_two(self):
        post_init(self)
        self._n_gpu = 2

    monkeypatch.setattr(TrainingArguments, "__post_init__", with_two)
    monkeypatch.setattr(torch.nn.DataParallel, "__init__", lambda *_: pytest.fail("DataParallel was used"))


def test_one_process_trains_on_one_gpu_and_says_how_to_use_all(two_gpus, build_any, make_trainer, tmp_path, caplog):
    assert VAETrainingArguments(per_device_train_batch_size=5).train_batch_size == 5
    assert "torchrun --nproc_per_node 2" in caplog.text
    make_trainer(*build_any("cvae")).train()
    model, processor, _ = build_any("lstm")
    arguments = TrainingArguments(tmp_path, max_steps=1, use_cpu=True, save_strategy="no")
    rows, collate = [processor(text) for text in SENTENCES], lambda rows: processor.pad(rows, return_tensors="pt")
    stock = Trainer(model, arguments, collate, train_dataset=rows, callbacks=[BetaScheduleCallback()])
    assert stock.train().global_step == 1 and arguments.n_gpu == 1


@pytest.fixture
def overflowing(build_any, make_trainer):
    """A trainer with a gradient scaler, whose posterior head overflows in the batches that `fails` picks."""

    def overflowing(fails, **settings):
        model, processor, data = build_any("lstm", bn_gamma=0.6)
        trainer, batches = make_trainer(model, processor, data, **settings), iter(range(10_000))
        trainer.accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=2.0)
        model.posterior_head.linear.register_forward_hook(
            lambda layer, _, output: output * math.inf if layer.training and fails(next(batches)) else output
        )
        return trainer

    return overflowing


@pytest.mark.parametrize("logging_steps", [1, 4])
def test_a_batch_that_overflows_costs_only_its_step(overflowing, tmp_path, logging_steps):
    options = {"max_steps": 8, "logging_steps": logging_steps, "beta_schedule": "learned", "target_kl": 2.0}
    trainer = overflowing(lambda batch: batch in (0, 5), **options)
    assert trainer.train().global_step == 8
    assert trainer.accelerator.scaler.get_scale() == 0.5
    assert all(
        math.isfinite(value) for log in trainer.state.log_history for key, value in log.items() if key != "grad_norm"
    )
    assert min(log["loss"] for log in trainer.state.log_history if "nll" in log) > 1
    trainer.save_model()
    assert LatentSpace.from_pretrained(tmp_path / "run").encode(SENTENCES).isfinite().all()


@pytest.mark.parametrize(("steps", "first_bad"), [(4, 0), (1000, 3)])
def test_a_run_that_only_overflows_has_diverged(overflowing, steps, first_bad):
    trainer = overflowing(lambda batch: batch >= first_bad, max_steps=steps)
    with pytest.raises(FloatingPointError, match="turn off fp16"):
        trainer.train()
    assert trainer.state.global_step == min(steps, 53)


def code_page(monkeypatch, name):
    monkeypatch.setattr(sys, name, stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    return stream.buffer


def test_a_code_page_does_not_end_training(build, make_trainer, monkeypatch):
    deaf = build(injection_initializer_range=1e-6)
    trainer, written = (
        make_trainer(*deaf, [POLISH, POLISH[:12]], show_reconstructions=2),
        code_page(monkeypatch, "stdout"),
    )
    assert trainer.train().metrics["collapsed"]
    assert rb"\u0141ukasz sings" in written.getvalue()


def test_redirected_output_is_utf8(build, tmp_path, monkeypatch):
    LatentSpace(*build(learned_size=8, wording_tokens=36)).save_pretrained(tmp_path)
    results, notices = code_page(monkeypatch, "stdout"), code_page(monkeypatch, "stderr")
    assert main(["reconstruct", POLISH, "--model", str(tmp_path)]) == 0
    assert results.getvalue().decode().strip() == POLISH
    assert main(["sample", "--model", str(tmp_path / "東")]) == 2 and "東" in notices.getvalue().decode()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mapped files")
@pytest.mark.parametrize("storage", [{"delta": True}, {"delta": True, "quantize": True}], ids=str)
def test_a_loaded_delta_keeps_no_file_mapped_which_windows_could_not_replace(build, tmp_path, storage):
    """transformers itself does not map a whole model there."""
    LatentSpace(*build()).save_pretrained(tmp_path, **storage)
    space = LatentSpace.from_pretrained(tmp_path)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    space.save_pretrained(tmp_path, **storage)
