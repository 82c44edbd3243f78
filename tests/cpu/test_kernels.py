import platform
import subprocess
import sys
from unittest.mock import MagicMock

import pytest
import torch
import torch.nn.functional as F
from tiny import DECODERS, ENCODERS, SENTENCES
from torch.nn.attention import SDPBackend, sdpa_kernel

from optimus_hf import LatentSpace, evaluate_vae
from optimus_hf.cpu import linear, token_loss


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(token_loss, "_LOGITS_IN_CACHE", 150)
    monkeypatch.setattr(token_loss, "_LOGITS_AT_ONCE", 350)
    torch.manual_seed(0)


@pytest.mark.parametrize("tokens", [0, 1, 23])
@pytest.mark.parametrize("autocast", [False, True])
def test_token_losses_and_their_gradients_are_cross_entropys(small_pieces, tokens, autocast):
    head, hidden = torch.nn.Linear(8, 50), torch.randn(tokens, 8, requires_grad=True)
    targets, upstream = torch.randint(50, (tokens,)), torch.randn(tokens)
    with torch.autocast("cpu", enabled=autocast):
        ours = token_loss.token_losses(head, hidden, targets, 50)
        stock = F.cross_entropy(head(hidden).float(), targets, reduction="none")
        with torch.no_grad():
            torch.testing.assert_close(token_loss.token_losses(head, hidden, targets, 50), stock)
    torch.testing.assert_close(ours, stock)
    gradients = [torch.autograd.grad(losses, [hidden, *head.parameters()], upstream) for losses in (ours, stock)]
    torch.testing.assert_close(*gradients, **({"atol": 1e-2, "rtol": 1e-2} if autocast else {}))


def test_token_losses_have_second_derivatives(small_pieces):
    head, hidden, targets = torch.nn.Linear(4, 50), torch.randn(7, 4), torch.randint(50, (7,))
    ours = torch.autograd.functional.hessian(lambda h: token_loss.token_losses(head, h, targets, 50).sum(), hidden)
    stock = torch.autograd.functional.hessian(lambda h: F.cross_entropy(head(h), targets, reduction="sum"), hidden)
    torch.testing.assert_close(ours, stock)


def test_scoring_never_holds_all_the_logits(small_pieces):
    head, sizes = torch.nn.Linear(8, 50), []
    head.register_forward_hook(lambda _, __, logits: sizes.append(logits.numel()))
    with torch.no_grad():
        token_loss.token_losses(head, torch.randn(23, 8), torch.randint(50, (23,)), 50)
    assert (max(sizes), sum(sizes)) == (350, 23 * 50)


@pytest.fixture
def onednn_calls(monkeypatch):
    """Sends even tiny layers through oneDNN, and lists those calls."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        pytest.skip("needs an x86 build of torch, with MKL and oneDNN")
    calls, compute = [], linear.onednn_linear
    monkeypatch.setattr(linear, "_MIN_WEIGHTS", 1)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(linear, "onednn_linear", lambda *args: calls.append(1) or compute(*args))
    return calls


@pytest.mark.parametrize("names", list(zip(ENCODERS, DECODERS * 2, strict=False)))
def test_onednn_gives_torchs_results(build, onednn_calls, monkeypatch, names):
    space = LatentSpace(*build(*names), quiet=True)
    latents = torch.randn(len(SENTENCES), 8, generator=torch.Generator().manual_seed(0))
    jobs = (
        lambda: space.encode(SENTENCES),
        lambda: space.score(SENTENCES, latents),
        lambda: space.model.generate(latents=latents, max_new_tokens=5),
    )
    for job in jobs:
        fast = job()
        assert onednn_calls
        onednn_calls.clear()
        with monkeypatch.context() as patch:
            patch.setattr(torch.backends.mkldnn, "enabled", False)
            torch.testing.assert_close(fast, job(), atol=1e-4, rtol=1e-5)
        assert not onednn_calls


@pytest.mark.parametrize(("rows", "outputs", "calls"), [(16, 8, 1), (17, 8, 0), (17, 2**14, 1)])
def test_with_avx2_only_lopsided_products_go_to_onednn(build, onednn_calls, monkeypatch, rows, outputs, calls):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    with torch.no_grad(), linear.fast_linears(build()[0].decoder):
        F.linear(torch.ones(rows, 1, 4), torch.ones(outputs, 4))
    assert len(onednn_calls) == calls


def test_onednn_stays_out_of_training_and_autocast(build, onednn_calls):
    model, processor = build()
    batch = processor(SENTENCES, return_tensors="pt")
    model(**batch).loss.backward()
    with torch.no_grad(), torch.autocast("cpu"):
        model(**batch)
    assert not onednn_calls


def test_torch_func_sees_through_the_kernels(build, onednn_calls):
    model, processor = build()
    batch = processor(SENTENCES[:2], return_tensors="pt")
    z, direction = torch.randn(2, 8, generator=torch.Generator().manual_seed(0))

    def nll(z):
        return model(input_ids=batch.input_ids, labels=batch.labels, latents=z).nll.sum()

    with sdpa_kernel(SDPBackend.MATH):
        gradient = torch.autograd.functional.jacobian(nll, z)
        torch.testing.assert_close(torch.func.jacrev(nll)(z), gradient, atol=1e-4, rtol=0)
        with torch.no_grad():
            _, slope = torch.func.jvp(nll, (z,), (direction,))
    torch.testing.assert_close(slope, gradient @ direction, atol=1e-3, rtol=0)


@pytest.mark.parametrize("native", [False, True])
def test_emulated_bfloat16_gets_a_warning(trained, monkeypatch, caplog, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    LatentSpace.from_pretrained(trained, device="cpu", dtype="bfloat16")
    assert ("float32 is likely to be faster" in caplog.text) != native


def test_bfloat16_moves_a_trained_models_likelihood_by_under_half_a_percent(trained, space):
    half = LatentSpace.from_pretrained(trained, device="cpu", dtype="bfloat16")
    reports = [evaluate_vae(one.model, one.processor, SENTENCES, samples=5) for one in (space, half)]
    assert 0 < abs(reports[1]["nll"] / reports[0]["nll"] - 1) < 0.005


HEAP_TRIAL = """
import os, runpy, sys
sys.modules["cpu.switch"] = type("Switch", (), {"is_tuned": lambda: True})  # importing torch would stir the heap
module = runpy.run_path(sys.argv[1], run_name="cpu.heap")
heap = module["KeptHeap"]()
def resident():
    return int(open("/proc/self/statm").read().split()[1])
def stays(size, check=heap.between_steps):
    block = b"x" * size
    held = resident()
    del block
    check()
    return resident() > held / 2
with module["small_kernel_caches"](), heap:
    heap.between_steps()
    print(stays(2**26), stays(2**26), stays(2**27), os.environ.get("LRU_CACHE_CAPACITY"))
    print(stays(2**25 + 2**24, heap.within_step), stays(2**27, heap.within_step))
print(stays(2**26), os.environ.get("LRU_CACHE_CAPACITY"))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, "True True False 16 True False False None"),
        ({"LRU_CACHE_CAPACITY": "5"}, "True True False 5 True False False 5"),
        ({"MALLOC_TRIM_THRESHOLD_": "1000000"}, "False False False 16 False False False None"),
    ],
)
def test_one_steps_memory_is_kept_and_the_users_settings_win(environment, expected):
    command = [sys.executable, "-c", HEAP_TRIAL, linear.__file__.replace("linear.py", "heap.py")]
    assert subprocess.check_output(command, env=environment, text=True).split() == expected.split()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("switch", ["1", "0"])
def test_the_trainer_keeps_the_heap_while_it_trains_unless_tuning_is_off(build, make_trainer, monkeypatch, switch):
    trainer, libc, seen = make_trainer(*build()), MagicMock(), []
    monkeypatch.setenv("OPTIMUS_HF_CPU_TUNING", switch)
    monkeypatch.setattr("optimus_hf.cpu.heap.ctypes", MagicMock(**{"CDLL.return_value": libc}))

    def most_mapped_blocks(*_):
        seen.append(dict(call.args for call in libc.mallopt.mock_calls).get(-4))

    trainer.model.encoder.register_forward_hook(most_mapped_blocks)
    trainer.train()
    most_mapped_blocks()
    assert (seen[0], seen[-1], libc.malloc_trim.call_count > 1) == (
        (0, 65536, True) if switch == "1" else (None, None, False)
    )


def test_one_switch_leaves_every_product_and_loss_to_torch(monkeypatch):
    weight, logits = torch.randn(512, 512), torch.randn(3, 5, requires_grad=True)

    def tuned():
        with torch.no_grad():
            quick = linear.onednn_computes(weight)
        return quick, "Piecewise" in type(token_loss.logit_losses(logits, torch.arange(3)).grad_fn).__name__

    assert tuned() == (torch.backends.mkl.is_available(), True)
    monkeypatch.setenv("OPTIMUS_HF_CPU_TUNING", "0")
    assert tuned() == (False, False)
