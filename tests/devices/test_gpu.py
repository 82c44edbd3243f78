import pytest
import torch
from on_a_device import *  # noqa: F403
from tiny import DECODERS, SENTENCES
from torch.nn.attention import SDPBackend, sdpa_kernel

from optimus_hf import LatentSpace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def device():
    return torch.device("cuda", 0)


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_gpu_gives_the_cpus_results(build, decoder):
    cpu = LatentSpace(*build(decoder=decoder, memory_slots=2), quiet=True)
    gpu = LatentSpace(*build(decoder=decoder, memory_slots=2), quiet=True)
    gpu.model.cuda()
    latents = cpu.encode(SENTENCES)
    torch.testing.assert_close(gpu.encode(SENTENCES), latents, atol=1e-3, rtol=0)
    torch.testing.assert_close(gpu.score(SENTENCES, latents), cpu.score(SENTENCES, latents), atol=1e-2, rtol=0)
    assert gpu.decode(latents[:4], max_new_tokens=6) == cpu.decode(latents[:4], max_new_tokens=6)
    assert gpu.sample(3, seed=0, top_p=0.9) == gpu.sample(3, seed=0, top_p=0.9)


@pytest.mark.parametrize("architecture", ["optimus", "lstm", "cvae"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns(build_any, make_trainer, architecture, precision):
    if precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bfloat16")
    trainer = make_trainer(*build_any(architecture), use_cpu=False, max_steps=60, beta_max=0.0, **{precision: True})
    trainer.train()
    losses = [entry["nll"] for entry in trainer.state.log_history if "nll" in entry]
    assert sum(losses[-10:]) < sum(losses[:10])


def test_training_in_bfloat16_needs_only_fused_attention(build, make_trainer):
    trainer = make_trainer(*build(), use_cpu=False, bf16=None, max_steps=30, beta_max=0.0)
    if not trainer.args.bf16:
        pytest.skip("needs a GPU with bfloat16")
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]):
        trainer.train()
    losses = [entry["nll"] for entry in trainer.state.log_history if "loss" in entry]
    assert sum(losses[-5:]) < sum(losses[:5])


def test_the_logged_sums_do_not_wait_for_the_gpu(build, make_trainer):
    trainer = make_trainer(*build(), use_cpu=False)
    model = trainer.model.train()
    output = model(**trainer.processing_class(SENTENCES, return_tensors="pt").to(model.device))
    model.forward = lambda: output
    torch.cuda.set_sync_debug_mode("error")
    try:
        with trainer._terms.reading(model):
            trainer.compute_loss(model, {})
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer._terms.pop(model.config, 1)["nll"] == pytest.approx(output.nll.mean().item(), rel=1e-4)
