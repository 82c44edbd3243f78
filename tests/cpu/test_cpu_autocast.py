import pytest
import torch
from tiny import SENTENCES, assert_same_weights
from torch.nn.attention import SDPBackend, sdpa_kernel

from optimus_hf.cpu.autocast import LeanAutocast


@pytest.mark.parametrize("recompute", [False, True])
def test_a_run_ends_with_the_weights_of_plain_autocast(build, make_trainer, monkeypatch, recompute):
    def run():
        model, processor = build(dropout=0.0)
        model.posterior_head.requires_grad_(False)  # it turns autocast off
        settings = {"encoder_tuning": "frozen", "decoder_tuning": "lora", "gradient_checkpointing": recompute}
        make_trainer(model, processor, bf16=True, **settings).train()
        return model

    lean = run()
    assert {(type(weight), weight.dtype) for weight in lean.parameters()} == {(torch.nn.Parameter, torch.float32)}
    assert torch.backends.cuda.flash_sdp_enabled() and not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    monkeypatch.setattr(LeanAutocast, "step", lambda *_: sdpa_kernel(SDPBackend.MATH))
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        assert_same_weights(lean, run())
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(False)


def test_a_loss_of_ones_own_may_call_the_model_outside_autocast(build, make_trainer):
    model, processor = build()
    trainer, seen = make_trainer(model, processor, SENTENCES, bf16=True, encoder_tuning="lora", max_steps=2), []
    stock = trainer.compute_loss

    def compute_loss(wrapped, inputs, **options):
        seen.append(model.encode(**inputs).mean)
        return stock(wrapped, inputs, **options) + seen[-1].square().mean()

    trainer.compute_loss = compute_loss
    trainer.train()
    assert [mean.dtype for mean in seen] == [torch.float32] * 2


def test_a_frozen_matrix_is_cast_once_unless_it_changes_and_is_always_put_back():
    layer, lean, used = torch.nn.Linear(4, 4).requires_grad_(False), LeanAutocast(), []
    weight = layer.weight

    def forward(_):
        used.append(layer.weight)
        raise KeyboardInterrupt

    layer.forward = forward
    for factor in (None, None, 2):
        if factor:
            weight.mul_(factor)
        with pytest.raises(KeyboardInterrupt), lean.step(layer), torch.autocast("cpu"):
            layer(None)
        assert layer.weight is weight and torch.equal(used[-1], weight.bfloat16())
    assert used[0] is used[1] and used[0].dtype == torch.bfloat16
