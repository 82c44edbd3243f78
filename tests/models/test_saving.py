import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import load_file, save_file
from tiny import SENTENCES, assert_same_weights
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoProcessor

from optimus_hf import LatentSpace, OptimusConfig, OptimusForVAE, OptimusProcessor
from optimus_hf.models.configuration import FORMAT_VERSION

DESIGNS = [
    {"add_boundary_tokens": True},
    {"encoder": "roberta", "decoder": "llama", "injection": "memory", "memory_slots": 3, "mean_norm": "batch"},
    {"encoder": "distilbert", "decoder": "gpt_neox", "injection": "embedding", "mean_norm": "layer"},
]

RELOAD = """
import sys, torch, optimus_hf
from transformers import AutoModel, AutoProcessor
for folder in sys.argv[1:]:
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    mean = model.encode(**processor("A dog sleeps.", return_tensors="pt")).mean
    torch.save((model.state_dict(), mean, model.generate(latents=mean, max_new_tokens=8)), folder + ".pt")
"""


def save(model, processor, folder):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def test_a_moved_folder_loads_offline_in_a_new_process(build, tmp_path):
    expected = {}
    for index, design in enumerate(DESIGNS):
        model, processor = build(**design)
        model.train()(**processor(SENTENCES, return_tensors="pt"))  # moves batch norm's statistics
        mean = model.eval().encode(**processor("A dog sleeps.", return_tensors="pt")).mean
        folder = save(model, processor, tmp_path / "first").rename(tmp_path / f"moved-{index}")
        assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".py", ".safetensors"}
        expected[folder] = model.state_dict(), mean, model.generate(latents=mean, max_new_tokens=8)
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", RELOAD, *expected], env=offline, check=True)
    for folder, (weights, *outputs) in expected.items():
        found_weights, *found_outputs = torch.load(f"{folder}.pt")
        torch.testing.assert_close(found_weights, weights, atol=0, rtol=0)
        torch.testing.assert_close(found_outputs, outputs)


def test_the_auto_classes_open_a_folder(trained):
    assert isinstance(AutoConfig.from_pretrained(trained), OptimusConfig)
    assert isinstance(AutoModel.from_pretrained(trained), OptimusForVAE)
    assert isinstance(AutoProcessor.from_pretrained(trained), OptimusProcessor)


def test_the_config_records_how_it_was_trained(trained):
    config = json.loads((trained / "config.json").read_text())
    assert (config["beta"], config["latent_size"], config["format_version"]) == (0.05, 32, FORMAT_VERSION)


@pytest.mark.parametrize("loader", [OptimusForVAE, AutoModel])
def test_float32_unless_asked(build, tmp_path, loader):
    model, processor = build(dtype=torch.bfloat16, mean_norm="batch")
    save(model, processor, tmp_path)
    for options, dtype in (({}, torch.float32), ({"dtype": torch.bfloat16}, torch.bfloat16)):
        loaded = loader.from_pretrained(tmp_path, **options)
        assert {parameter.dtype for parameter in loaded.parameters()} == {dtype}
        output = loaded(**processor(SENTENCES[:3], return_tensors="pt"))
        assert output.nll.dtype == output.kl.dtype == torch.float32


def test_half_precision_backbones_are_built_in_float32(backbone, tmp_path):
    decoder = shutil.copytree(backbone("llama"), tmp_path / "half")
    AutoModelForCausalLM.from_pretrained(backbone("llama"), dtype=torch.bfloat16).save_pretrained(decoder)
    model = OptimusForVAE.from_encoder_decoder_pretrained(backbone("bert"), decoder)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


def test_a_users_own_adapters_are_saved_merged(build, tmp_path):
    model, processor = build()
    config = LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
    inject_adapter_in_model(config, model.decoder)
    batch, z = processor(SENTENCES[:3], return_tensors="pt"), torch.randn(3, 8)
    before = model(**batch, latents=z).nll
    assert not torch.allclose(before, build()[0](**batch, latents=z).nll)
    model.save_pretrained(tmp_path)
    assert torch.equal(model(**batch, latents=z).nll, before)
    torch.testing.assert_close(OptimusForVAE.from_pretrained(tmp_path)(**batch, latents=z).nll, before)


def test_saving_over_the_folder_it_was_loaded_from(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    model = OptimusForVAE.from_pretrained(folder)
    model.save_pretrained(folder)
    assert_same_weights(model, OptimusForVAE.from_pretrained(trained))
    assert_same_weights(model, OptimusForVAE.from_pretrained(folder))


def without_latent_memory(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({k: v.clone() for k, v in weights.items() if "to_memory" not in k}, folder / "model.safetensors")


def with_setting(**settings):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), **settings}))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "weights .* cannot be read"),
        (lambda folder: os.truncate(folder / "model.safetensors", 5000), "weights .* cannot be read"),
        (lambda folder: (folder / "processor_config.json").unlink(), "processor .* missing"),
        (lambda folder: shutil.rmtree(folder / "encoder_tokenizer"), "encoder_tokenizer.* missing"),
        (without_latent_memory, "to_memory"),
        (with_setting(latent_size=5), "another shape"),
        (with_setting(injection="embedding"), "to_memory"),
        (with_setting(format_version=99), "Upgrade optimus-hf"),
        (with_setting(model_type="gpt2"), "not a text VAE"),
    ],
)
def test_a_damaged_folder_is_refused(trained, tmp_path, damage, message):
    folder = shutil.copytree(trained, tmp_path / "copy")
    damage(folder)
    with pytest.raises(ValueError, match=message):
        LatentSpace.from_pretrained(folder)


def test_a_plain_backbone_does_not_load_as_a_random_vae(backbone):
    with pytest.raises(ValueError, match="not a text VAE"):
        OptimusForVAE.from_pretrained(backbone("gpt2"))
