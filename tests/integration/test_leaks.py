"""No token, local path or file of the user's reaches the Hub, however a model is pushed."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from leaks_session import SECRET, STRATEGIES, USER_FILES
from mock_hub import TOKEN, MockHub
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PARTS = "model", "config", "processor", "classifier"
WAYS = (
    *STRATEGIES,
    *("resumed", "edited", "space", "again", "labels", "dialogue", "command"),
    *PARTS,
    *(f"saved-{name}" for name in PARTS),
)
MODEL = {"config.json", "generation_config.json", "model.safetensors", "training_args.json", "trainer_state.json"}
TOKENIZER = {"tokenizer.json", "tokenizer_config.json"}
PROCESSOR = {
    "processor_config.json",
    "optimus_hf_stub.py",
    *TOKENIZER,
    *(f"encoder_tokenizer/{name}" for name in TOKENIZER),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("leaks")


@pytest.fixture(scope="module")
def hub(backbone, folder):
    with MockHub() as hub:
        hub.commit("me/public", {})
        hub.commit("me/edited", {})
        argv = sys.executable, Path(__file__).with_name("leaks_session.py"), backbone("bert"), backbone("gpt2")
        (folder / "temporary").mkdir()
        ours = {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(folder / "temporary")}
        subprocess.run(argv, cwd=folder, env=hub.environment(folder / "home") | ours, check=True)
        hub.shutdown()
    return hub


@pytest.fixture(scope="module")
def report(hub, folder):
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("kind", ["token", "path", "file"])
def test_no_byte_that_the_hub_receives_is_private(hub, tmp_path_factory, kind):
    # The folder that holds all of this test's paths is sought by name, which no escaping changes.
    private = {"token": TOKEN, "path": tmp_path_factory.getbasetemp().name, "file": SECRET}[kind].encode()
    assert [way for way in WAYS if not hub.files(f"me/{way}")] == []
    commits = [(repository, files) for repository, history in hub.commits.items() for _, files in history]
    assert {(repository, name) for repository, files in commits for name in files if private in files[name]} == set()
    assert [request[:200] for request in hub.received if private in request] == []


def test_the_token_is_in_no_file_here(hub, folder):
    assert [path for path in folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()] == []


def test_the_token_is_neither_printed_nor_saved_for_a_moment(build, make_trainer, tmp_path, monkeypatch):
    trainer = make_trainer(*build(), hub_token=TOKEN)
    monkeypatch.setattr("optimus_hf.training.trainer.save_run_files", lambda *_: sys.exit())  # as if killed here
    with pytest.raises(SystemExit):
        trainer.save_model()
    assert [path for path in (tmp_path / "run").glob("*.*") if TOKEN.encode() in path.read_bytes()] == []
    assert trainer.args.hub_token == TOKEN and TOKEN not in repr(trainer.args)


def test_a_run_uploads_its_own_files(hub):
    run = {*MODEL, *PROCESSOR, "README.md"}
    resuming = {*MODEL, *PROCESSOR, "optimizer.pt", "scheduler.pt", "rng_state.pth", "lora_state.safetensors"}
    expected = {
        "end": run,
        "every_save": run,
        "command": run,
        "checkpoint": {*run, *(f"last-checkpoint/{name}" for name in resuming), "runs/events.out.tfevents.0"},
        "all_checkpoints": {*run, *(f"checkpoint-{step}/{name}" for step in (1, 2) for name in resuming)},
    }
    assert {way: set(hub.files(f"me/{way}")) for way in expected} == expected
    assert [len(hub.commits[f"me/{way}"]) for way in ("end", "every_save")] == [2, 4]  # the first is empty


def test_the_users_files_stay_as_they_are(hub, folder):
    ways = *STRATEGIES, "saved-model", "saved-classifier"
    assert {(folder / way / name).read_text() for way in ways for name in USER_FILES} == {SECRET}


def test_an_edited_card_goes_up_naming_the_repository(hub):
    card = hub.files("me/edited")["README.md"].decode()
    assert "My own words, on corpus.txt" in card and 'from_pretrained("me/edited")' in card
    assert "| data | corpus.txt |" in card


def test_tensorboard_gets_its_curves(hub, tmp_path):
    [(name, content)] = [item for item in hub.files("me/checkpoint").items() if item[0].startswith("runs/")]
    (tmp_path / Path(name).name).write_bytes(content)
    assert [event.step for event in EventAccumulator(str(tmp_path)).Reload().Scalars("train/kl")] == [1, 2]
    assert socket.gethostname() not in name.split(".")


def test_what_needs_a_path_here_still_works(hub, report):
    before, local_delta, downloaded = report["means"]
    torch.testing.assert_close([local_delta, downloaded], [before, before], atol=1e-5, rtol=0)
    unbroken, resumed_from_the_hub = report["losses"]
    assert resumed_from_the_hub == unbroken
    # Not the folder's name, which would be taken for someone else's model.
    assert json.loads(hub.files("me/space")["config.json"])["backbones"]["encoder"]["name"] == ""


def test_a_private_push_to_a_public_repository_is_refused(hub, report):
    assert [way for way, error in report["refusals"].items() if "me/public exists and is public" not in error] == []
    assert len(hub.commits["me/public"]) == 1
    assert hub.private["me/private"] and len(hub.commits["me/private"]) == 3


def test_sharded_checkpoints_are_not_uploaded(build, make_trainer, monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfApi.create_repo", None)
    trainer = make_trainer(*build(), hub_strategy="checkpoint")
    trainer.args.push_to_hub = trainer.is_deepspeed_enabled = True
    with pytest.raises(ValueError, match="hold local paths"):
        trainer.init_hf_repo()
