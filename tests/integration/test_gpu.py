import pytest
import torch
from tiny import DECODERS, SENTENCES
from torch.nn.attention import SDPBackend, sdpa_kernel

from optimus_hf import LatentSpace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_gpu_gives_the_cpus_results(build, decoder):
    cpu = LatentSpace(*build(decoder=decoder, memory_slots=2), quiet=True)
    gpu = LatentSpace(*build(decoder=decoder, memory_slots=2), quiet=True)
    gpu.model.cuda()
    latents = cpu.encode(SENTENCES)
    torch.testing.assert_close(gpu.encode(SENTENCES), latents, atol=1e-3, rtol=0)
    torch.testing.assert_close(gpu.score(SENTENCES, latents), cpu.score(SENTENCES, latents), atol=1e-2, rtol=0)
    assert gpu.decode(latents[:4], max_new_tokens=6) == cpu.decode(latents[:4], max_new_tokens=6)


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
        trainer.compute_loss(model, {})
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer._sums[-1] == len(SENTENCES)
