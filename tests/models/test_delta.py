import json
import os
import shutil
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny import SENTENCES, assert_same_weights
from transformers import AutoModel

from optimus_hf import LatentSpace, OptimusConfig, OptimusForVAE, OptimusProcessor
from optimus_hf.models import differences
from optimus_hf.models.configuration import FORMAT_VERSION

LORA = {"encoder_tuning": "lora", "decoder_tuning": "lora", "lora_rank": 2, "learning_rate": 1e-2}


def ranks(folder):
    return {len(value) for key, value in load_file(folder / "delta.safetensors").items() if key.endswith(":left")}


@pytest.fixture
def delta(space, tmp_path):
    space.save_pretrained(tmp_path / "delta", delta=True)
    return tmp_path / "delta"


@pytest.mark.parametrize(("shape", "rank"), [((40, 90), 1), ((90, 40), 5), ((64, 64), 20)])
def test_a_change_of_low_rank_is_kept_at_that_rank(shape, rank):
    torch.manual_seed(rank)
    before = torch.randn(shape)
    scales = torch.logspace(-1, -3, rank)  # a faint direction is no rounding error
    after = before + torch.randn(shape[0], rank) * scales @ torch.randn(rank, shape[1])
    delta = differences.subtract({"w": after}, {"w": before})
    assert {key: value.shape for key, value in delta.items()} == {
        "w:left": (rank, shape[0]),
        "w:right": (rank, shape[1]),
    }
    torch.testing.assert_close(differences.add({"w": before}, delta)["w"], after, atol=1e-6, rtol=0)


def test_other_tensors_are_left_out_or_kept_exactly():
    torch.manual_seed(0)
    base = {name: torch.randn(30, 30) for name in ("same", "dense", "grown")} | {"bias": torch.randn(30)}
    changed = {
        "dense": torch.randn(30, 30),
        "grown": torch.randn(33, 30),
        "bias": torch.randn(30),
        "new": torch.ones(2),
    }
    delta = differences.subtract(base | changed, base)
    torch.testing.assert_close(delta, changed, atol=0, rtol=0)
    torch.testing.assert_close(differences.add(base, delta), base | changed, atol=0, rtol=0)


def test_quantising_keeps_each_row_to_its_own_precision():
    torch.manual_seed(0)
    matrix = torch.randn(64, 128) * torch.logspace(-6, 3, 64)[:, None]
    matrix[7] = 0
    tensors = {"large": matrix, "small": torch.randn(8, 8), "count": torch.tensor(3)}
    stored = differences.quantise(tensors)
    restored = differences.dequantise(stored)
    assert stored["large"].dtype == torch.int8
    assert ((restored.pop("large") - matrix).abs() <= 1.001 * matrix.abs().amax(1, keepdim=True) / 254).all()
    torch.testing.assert_close(restored, {"small": tensors["small"], "count": tensors["count"]}, atol=0, rtol=0)


@pytest.mark.parametrize(
    "design",
    [
        {"add_boundary_tokens": True},
        {"encoder": "roberta", "decoder": "gpt_neox", "injection": "memory", "mean_norm": "batch"},
    ],
)
def test_a_lora_run_saves_small_and_continues(build, make_trainer, tmp_path, design):
    model, processor = build(**design)
    for runs in (1, 2):
        trainer = make_trainer(model, processor, save_delta=True, prior_components=2, seed=runs, **LORA)
        trainer.train()
        model.generation_config.repetition_penalty = 1.3
        trainer.save_model(str(tmp_path / str(runs)))
        assert max(ranks(tmp_path / str(runs))) == 2 * runs
        loaded = AutoModel.from_pretrained(tmp_path / str(runs))
        assert_same_weights(loaded, model, atol=1e-6)
        assert loaded.generation_config.repetition_penalty == 1.3 and not loaded.training
        z = torch.randn(3, 8)
        assert torch.equal(loaded.generate(latents=z, max_new_tokens=6), model.generate(latents=z, max_new_tokens=6))
        model = loaded
    model.save_pretrained(tmp_path / "whole")
    assert os.path.getsize(tmp_path / "2/delta.safetensors") < 0.7 * os.path.getsize(
        tmp_path / "whole/model.safetensors"
    )


def test_checkpoints_stay_whole(build, make_trainer, tmp_path):
    make_trainer(*build(), save_delta=True, save_strategy="steps", save_steps=2, **LORA).train()
    names = {path.name for path in (tmp_path / "run/checkpoint-2").iterdir()}
    assert "model.safetensors" in names and not names & {"delta.safetensors", "README.md"}


def test_loading_options_apply(delta):
    model = OptimusForVAE.from_pretrained(delta.parent, subfolder="delta", dtype=torch.bfloat16, decode_length=9)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    assert model.config.decode_length == 9
    assert model.decoder.lm_head.weight is model.get_input_embeddings().weight


def test_the_embedder_shares_no_memory_with_the_encoder(build, tmp_path):
    plain, _ = build()
    plain.config.embedder_vocabulary = plain.config.encoder.vocab_size
    model = OptimusForVAE(plain.config, plain.encoder, plain.decoder)
    model.embedder.load_state_dict(model.encoder.state_dict())
    model.encoder.get_input_embeddings().weight.data += 1  # the delta holds this weight, and none of the others
    model.save_pretrained(tmp_path, delta=True)
    loaded = OptimusForVAE.from_pretrained(tmp_path)
    assert_same_weights(loaded, model, atol=1e-6)
    for weight in loaded.encoder.parameters():
        weight.data += 1
    assert_same_weights(loaded.embedder, model.embedder)


def test_either_kind_replaces_the_other(space, delta):
    for as_delta, name in ((False, "model.safetensors"), (True, "delta.safetensors")):
        LatentSpace.from_pretrained(delta).save_pretrained(delta, delta=as_delta)
        assert [path.name for path in delta.glob("*.safetensors")] == [name]
        assert_same_weights(OptimusForVAE.from_pretrained(delta), space.model, atol=1e-6)


def test_export_goes_both_ways(cli, trained, space, tmp_path):
    assert cli("export", tmp_path / "small", "--model", trained, "--delta", "--quantize")[0] == 0
    assert cli("export", tmp_path / "whole", "--model", tmp_path / "small")[0] == 0
    small, whole = (LatentSpace.from_pretrained(tmp_path / name, device="cpu") for name in ("small", "whole"))
    assert_same_weights(small.model, whole.model)
    assert 0 < (small.model.to_memory.linear.weight - space.model.to_memory.linear.weight).abs().max() < 0.01
    assert cli("export", tmp_path / "small", "--model", trained, "--overwrite")[0] == 0
    assert [path.name for path in (tmp_path / "small").glob("*.safetensors")] == ["model.safetensors"]


@pytest.mark.parametrize(
    ("flags", "message"), [(["--quantize"], "Only a delta"), ([], "already holds"), (["--overwrite"], "model itself")]
)
def test_export_refuses(cli, trained, delta, flags, message):
    status, _, error = cli("export", delta, "--model", delta if message == "model itself" else trained, *flags)
    assert status == 2 and message in error


def point_at(delta, folder):
    config = json.loads((delta / "config.json").read_text())
    config["backbones"]["decoder"]["name"] = str(folder)
    (delta / "config.json").write_text(json.dumps(config))


def test_a_backbone_may_move_but_not_change(space, delta, backbone, tmp_path):
    point_at(delta, tmp_path / "moved")
    with pytest.raises(ValueError, match=r"needs its decoder, .*moved, which could not be read"):
        LatentSpace.from_pretrained(delta)
    moved = shutil.copytree(backbone("gpt2"), tmp_path / "moved")
    assert LatentSpace.from_pretrained(delta).reconstruct(SENTENCES[:4]) == space.reconstruct(SENTENCES[:4])
    weights = {key: value.clone() for key, value in load_file(moved / "model.safetensors").items()}
    weights["transformer.ln_f.bias"][0] += 1e-3
    (moved / "model.safetensors").unlink()
    save_file(weights, moved / "model.safetensors")
    with pytest.raises(ValueError, match=r"other weights than those now in .*moved, its decoder"):
        LatentSpace.from_pretrained(delta)


def without(name):
    def damage(path):
        save_file({key: value.clone() for key, value in load_file(path).items() if name not in key}, path)

    return damage


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 500), without("to_memory")])
def test_a_damaged_delta_is_refused(delta, damage):
    damage(delta / "delta.safetensors")
    with pytest.raises(ValueError, match="The weights of"):
        LatentSpace.from_pretrained(delta)


def test_a_model_without_backbones_has_no_delta(build, make_trainer, tmp_path):
    model, processor = build()
    settings = {role: {**getattr(model.config, role).to_dict(), "_name_or_path": ""} for role in ("encoder", "decoder")}
    scratch = OptimusForVAE(OptimusConfig(**settings))
    with pytest.raises(ValueError, match="has no delta"):
        scratch.save_pretrained(tmp_path / "delta", delta=True)
    with pytest.raises(ValueError, match="has no delta"):
        make_trainer(scratch, processor, save_delta=True)


def test_a_model_in_format_1_has_a_delta(trained, space, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "old")
    config = json.loads((folder / "config.json").read_text())
    old = {key: value for key, value in config.items() if key not in ("backbones", "delta", "training_run")}
    (folder / "config.json").write_text(json.dumps({**old, "format_version": 1}))
    OptimusForVAE.from_pretrained(folder).save_pretrained(tmp_path / "delta", delta=True)
    assert json.loads((tmp_path / "delta/config.json").read_text())["format_version"] == FORMAT_VERSION
    assert_same_weights(OptimusForVAE.from_pretrained(tmp_path / "delta"), space.model, atol=1e-6)


@pytest.fixture
def own_decoder(backbone, tmp_path):
    """A model and its processor, over a decoder's folder that the test may damage."""
    names = backbone("bert"), shutil.copytree(backbone("gpt2"), tmp_path / "decoder")
    return [kind.from_encoder_decoder_pretrained(*names) for kind in (OptimusForVAE, OptimusProcessor)]


def test_a_delta_never_replaces_its_backbone(own_decoder, make_trainer, cli, tmp_path):
    decoder, space = tmp_path / "decoder", LatentSpace(*own_decoder)
    before = {path: path.read_bytes() for path in decoder.iterdir()}
    space.save_pretrained(tmp_path / "whole")
    for command in (["export", decoder, "--delta"], ["train", "--output-dir", decoder, "--save-delta"]):
        status, _, error = cli(*command, "--model", tmp_path / "whole", "--overwrite")
        assert status == 2 and "holds a gpt2 model" in error
    for save in (partial(space.save_pretrained, delta=True), make_trainer(*own_decoder, save_delta=True).save_model):
        with pytest.raises(ValueError, match="holds a gpt2 model"):
            save(decoder)
    assert {path: path.read_bytes() for path in decoder.iterdir()} == before


def test_a_lost_backbone_costs_no_training(own_decoder, make_trainer, tmp_path, caplog):
    trainer = make_trainer(*own_decoder, save_delta=True)
    trainer.train()
    (tmp_path / "decoder").rename(tmp_path / "moved")
    trainer.save_model()
    assert "saved whole" in caplog.text
    assert_same_weights(OptimusForVAE.from_pretrained(tmp_path / "run"), trainer.model)
    with pytest.raises(ValueError, match="needs its decoder"):
        make_trainer(*own_decoder, save_delta=True)


def test_half_precision_gets_a_warning(trained, tmp_path, caplog):
    OptimusForVAE.from_pretrained(trained, dtype=torch.bfloat16).save_pretrained(tmp_path, delta=True)
    assert "load the model in float32" in caplog.text
