"""A save replaces its own parts, whole, and nothing else."""

import json
import os
import shutil
from functools import partial

import pytest
import torch
from huggingface_hub import ModelCard
from mishaps import contents, restore
from tiny import SENTENCES, assert_same_weights

from optimus_hf import LatentSpace, OptimusForVAE
from optimus_hf.tasks import SentenceClassifier

ABOUT = {"license": "mit", "language": "de", "dataset_tags": "old/corpus", "tags": "old-tag"}


@pytest.fixture
def vae(build, tmp_path):
    LatentSpace(*build()).save_pretrained(tmp_path / "vae")
    return tmp_path / "vae"


@pytest.fixture
def run(build, make_trainer, tmp_path):
    """A finished run's folder, with a checkpoint, logs, results and a licence."""
    trainer = make_trainer(*build(), max_steps=1, save_strategy="steps", save_steps=1)
    trainer.save_metrics("train", trainer.train().metrics)
    trainer.save_state()
    trainer.save_model()
    trainer.create_model_card(**ABOUT)
    return tmp_path / "run"


def test_each_layout_of_weights_replaces_the_others(build, vae):
    others = {name: content for name, content in contents(vae).items() if "token" in name or name == "README.md"}
    sharded = {"max_shard_size": "50KB"}
    for step, options in enumerate([sharded, {"max_shard_size": "100KB"}, {}, sharded, {"delta": True}, sharded]):
        model, _ = build()
        torch.nn.init.constant_(model.to_embedding.weight, step)
        model.save_pretrained(vae, **options)
        model.save_pretrained(fresh := vae.with_name(str(step)), **options)
        assert_same_weights(OptimusForVAE.from_pretrained(vae), model)
        assert {path.name for path in vae.glob("*.safetensors*")} == {p.name for p in fresh.glob("*.safetensors*")}
        assert others.items() <= contents(vae).items()


def test_a_variant_stands_beside_the_plain_weights(build, vae):
    model, _ = build()
    for options in ({"variant": "fp16", "max_shard_size": "50KB"}, {"variant": "fp16"}, {}):
        model.save_pretrained(vae, **options)
    assert {path.name for path in vae.glob("model*")} == {"model.safetensors", "model.fp16.safetensors"}


def test_a_processor_replaces_a_processor(build_any, vae):
    weights = (vae / "model.safetensors").read_bytes()
    files = build_any("lstm")[1].save_pretrained(vae)
    assert files == [str(vae / "processor_config.json")] and not (vae / "encoder_tokenizer").exists()
    assert (vae / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize("there", ["classifier", "backbone", "settings", "weights"])
def test_another_kind_of_thing_is_never_replaced(there, build, backbone, vae, make_trainer, cli, tmp_path):
    folder, (model, processor) = tmp_path / "taken", build()
    if there == "classifier":
        SentenceClassifier.from_pretrained(vae).save_pretrained(folder)
    elif there == "backbone":
        shutil.copytree(backbone("gpt2"), folder)
    else:
        restore({"config.json": b'{"rate": 1}'} if there == "settings" else {"model.safetensors": b"mine"}, folder)
    before = contents(folder)
    saves = [
        *(part.save_pretrained for part in (model, model.config, LatentSpace(model, processor))),
        partial(model.save_pretrained, delta=True),
        make_trainer(model, processor).save_model,
    ]
    if there != "classifier":  # which may be saved with the whole processor
        saves += [processor.save_pretrained, SentenceClassifier.from_pretrained(vae).save_pretrained]
    for save in saves:
        with pytest.raises(ValueError, match="would be lost"):
            save(str(folder))
    for argv in (("export", folder), ("train", "--max-steps", 1, "--output-dir", folder)):
        status, _, error = cli(*argv, "--model", vae, "--overwrite")
        assert status == 2 and "would be lost" in error and "Training on" not in error
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["export", "train"])
def test_overwrite_leaves_nothing_of_the_old_model(command, run, vae, cli, tmp_path):
    card = run / "README.md"
    card.write_text(card.read_text("utf-8").replace("---\n", "---\nlicense_name: old\npinned: true\n", 1), "utf-8")
    (file := tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    argv = ("export",) if command == "export" else ("train", file, "--max-steps", 2, "--output-dir")
    for folder in (run, tmp_path / "fresh"):
        assert cli(*argv, folder, "--model", vae, "--overwrite")[0] == 0
    assert contents(run).keys() == contents(tmp_path / "fresh").keys()
    assert ModelCard.load(card).data.to_dict() == ModelCard.load(folder / "README.md").data.to_dict() | {"pinned": True}


def test_exporting_a_checkpoint_into_its_run_keeps_it(run, cli):
    before = contents(run / "checkpoint-1")
    assert cli("export", run, "--model", run / "checkpoint-1", "--overwrite")[0] == 0
    assert contents(run / "checkpoint-1") == before and not (run / "train_results.json").exists()


def test_a_card_loses_what_came_with_the_old_model(run, vae):
    logs = (run / "trainer_state.json").read_bytes()
    LatentSpace.from_pretrained(run).save_pretrained(run)
    assert ModelCard.load(run / "README.md").data.license == "mit"
    LatentSpace.from_pretrained(vae).save_pretrained(run)
    assert ModelCard.load(run / "README.md").data.to_dict() == ModelCard.load(vae / "README.md").data.to_dict()
    assert (run / "trainer_state.json").read_bytes() == logs  # they are the trainer's part


def test_a_trainer_replaces_the_logs_of_an_earlier_run(run, build, make_trainer):
    trainer = make_trainer(*build(), max_steps=2)
    trainer.save_model()
    assert json.loads((run / "trainer_state.json").read_bytes())["global_step"] == 1  # it has none of its own yet
    trainer.train()
    trainer.save_model()
    assert json.loads((run / "trainer_state.json").read_bytes())["global_step"] == 2


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_not_saved(value, build, build_any, vae, tmp_path):
    (model, processor), lstm = build(latent_size=128), build_any("lstm")[0]
    classifier, before = SentenceClassifier.from_pretrained(vae), contents(vae)
    for weight in (model.to_memory.linear.weight, next(lstm.parameters()), classifier.model.classifier.bias):
        weight.data[0] = value
    for save in (
        partial(model.save_pretrained, vae),
        partial(model.save_pretrained, vae, max_shard_size="50KB"),
        partial(model.save_pretrained, vae, delta=True, quantize=True),
        partial(LatentSpace(model, processor).save_pretrained, vae),
        partial(lstm.save_pretrained, vae),
        partial(classifier.save_pretrained, tmp_path / "new"),
    ):
        with pytest.raises(ValueError, match="holds NaN or infinity"):
            save()
    assert contents(vae) == before and not (tmp_path / "new").exists()


def test_a_folder_in_the_way_stops_the_save_before_it_starts(build, vae):
    (vae / "tokenizer.json").unlink()
    (vae / "tokenizer.json").mkdir()
    before = contents(vae)
    with pytest.raises(ValueError, match="in the way"):
        LatentSpace(*build(latent_size=6)).save_pretrained(vae)
    assert contents(vae) == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and permissions")
def test_an_output_keeps_its_link_and_its_permissions(vae, cli, tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    assert cli("sample", "--model", vae, "--output", link, "--overwrite")[0] == 0
    assert link.is_symlink() and real.stat().st_size and real.stat().st_mode & 0o777 == 0o600
