import pytest
import torch
from tiny import assert_same_weights
from torch.nn.attention import SDPBackend, sdpa_kernel

from optimus_hf.kernels.cpu_autocast import LeanAutocast


def test_a_run_ends_with_the_weights_of_plain_autocast(build, make_trainer, monkeypatch):
    def run():
        model, processor = build()
        make_trainer(model, processor, bf16=True, encoder_tuning="frozen", decoder_tuning="lora").train()
        return model

    lean = run()
    assert {weight.dtype for weight in lean.parameters()} == {torch.float32}
    assert torch.backends.cuda.flash_sdp_enabled() and not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    monkeypatch.setattr(LeanAutocast, "step", lambda *_: sdpa_kernel(SDPBackend.MATH))
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        assert_same_weights(lean, run())
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)


def test_a_frozen_matrix_is_cast_once_unless_it_changes_and_is_always_put_back():
    table, tied = torch.nn.Embedding(4, 4), torch.nn.Linear(4, 4)
    tied.weight = table.weight
    frozen, trained = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    model, lean = torch.nn.Sequential(table, tied, frozen).requires_grad_(False).append(trained), LeanAutocast()
    before = frozen.weight.clone()
    with pytest.raises(KeyboardInterrupt), lean.step(model):
        assert [layer.weight.dtype == torch.bfloat16 for layer in model] == [False, False, True, False]
        first = frozen.weight.data
        raise KeyboardInterrupt
    assert frozen.weight.dtype == torch.float32 and torch.equal(frozen.weight, before)
    with lean.step(model):
        assert frozen.weight.data_ptr() == first.data_ptr()
    frozen.weight.mul_(2)
    with lean.step(model):
        assert torch.equal(frozen.weight, 2 * first)
