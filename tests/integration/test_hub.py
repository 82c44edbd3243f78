"""Push, then load by id on a machine that has nothing cached."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from mock_hub import MockHub
from tiny import save_backbone

from optimus_hf.saving.hub import HTTPError, hub_errors


@pytest.fixture(scope="module")
def session(backbone, tmp_path_factory):
    def run(half):
        folder = tmp_path_factory.mktemp(half)
        argv = sys.executable, Path(__file__).with_name("hub_session.py"), half, "report.json"
        environment = hub.environment(folder / "home") | {"PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run(argv, cwd=folder, env=environment, check=True)
        return json.loads((folder / "report.json").read_text())

    with MockHub() as hub:
        revisions = [hub.publish(f"maker/{role}", backbone(family)) for role, family in FAMILIES.items()]
        hub.commit("me/edited", {})
        hub.commit("me/adapter", {})
        pushed = run("push")
        # The decoder's maker moves on, and one delta's encoder is taken down.
        hub.publish("maker/decoder", save_backbone("gpt2", tmp_path_factory.mktemp("newer"), hidden_size=16))
        delta = hub.files("me/delta")
        hub.commit("me/orphan", {**delta, "config.json": delta["config.json"].replace(b"maker/enc", b"gone/enc")})
        yield hub, revisions, pushed, run("load")
        hub.shutdown()


FAMILIES = {"encoder": "bert", "decoder": "gpt2"}


def card(hub, name):
    return ModelCard(hub.files(f"me/{name}")["README.md"].decode())


@pytest.mark.parametrize(
    "name", ["by-trainer", "whole", "delta", "was-whole", "sharded", "in-parts", "edited", "auto", "by-command"]
)
def test_what_was_pushed_gives_the_same_outputs(session, name):
    _, _, pushed, loaded = session
    expected = pushed["command_outputs" if name == "by-command" else "outputs"]
    assert loaded[name]["text"] == expected["text"]
    torch.testing.assert_close(loaded[name]["means"], expected["means"], atol=1e-5, rtol=0)


def test_a_delta_pins_its_backbones(session):
    hub, revisions, _, _ = session
    recorded = json.loads(hub.files("me/delta")["config.json"])["backbones"]
    assert [(recorded[role]["name"], recorded[role]["revision"]) for role in FAMILIES] == [
        (f"maker/{role}", revision) for role, revision in zip(FAMILIES, revisions, strict=True)
    ]
    assert "model.safetensors" not in hub.files("me/delta")


def test_a_push_replaces_its_own_part_and_no_more(session):
    hub = session[0]
    files = hub.files("me/sharded")
    shards = set(json.loads(files["model.safetensors.index.json"])["weight_map"].values())
    assert {name for name in files if name.endswith(".safetensors")} == shards
    assert {"notes.txt", "tokenizer.json", "encoder_tokenizer/tokenizer.json"} <= files.keys()
    assert (card(hub, "sharded").data.license, card(hub, "sharded").data.language) == ("mit", None)
    assert [name for name in hub.files("me/was-whole") if name.endswith(".safetensors")] == ["delta.safetensors"]


def test_a_push_never_replaces_a_backbone(session):
    hub, _, pushed, _ = session
    assert ["holds a gpt2 model" in error for error in pushed["other_kind"]] == [True, True]
    assert len(hub.commits["maker/decoder"]) == 2  # both are its maker's


def test_cached_backbones_need_no_request(session):
    before, _, after = " ".join(session[0].requests).partition("all/cached")
    assert "maker/encoder" in before and "me/delta" in after
    assert "maker/encoder" not in after and "maker/decoder" not in after


def test_a_space_goes_up_in_one_commit(session):
    hub = session[0]
    assert len(hub.commits["me/whole"]) == 2  # the first is the empty repository
    assert (hub.private["me/whole"], hub.private["me/delta"]) == (True, False)


def test_cards_name_their_repository_and_their_snippet_runs(session):
    hub, _, _, loaded = session
    for name in ("by-trainer", "whole", "delta", "in-parts", "by-command"):
        assert f'from_pretrained("me/{name}")' in card(hub, name).text
        assert card(hub, name).data.base_model == ["maker/encoder", "maker/decoder"]
    assert (card(hub, "by-trainer").data.license, card(hub, "by-trainer").data.datasets) == ("mit", ["maker/corpus"])
    assert card(hub, "whole").data.license == "mit" and b'"mit"' in hub.files("me/by-trainer")["config.json"]
    assert "mine" in card(hub, "in-parts").data.tags
    assert "| continued_from | me/delta |" in card(hub, "by-command").text
    assert len(ast.literal_eval(loaded["snippet"])) == 5
    assert hub.files("me/edited")["README.md"] == b"My own words."


def test_the_command_pushes_only_the_model(session):
    hub, _, pushed, _ = session
    assert pushed["train"][0] == 0
    files = hub.files("me/by-command")
    assert {"delta.safetensors", "trainer_state.json"} <= files.keys() and "private.txt" not in files


def test_the_tutorial_leads_to_a_model_on_the_hub(session):
    hub, _, pushed, _ = session
    tried, measured, tuned, used, _, sampled = pushed["tutorial"]
    assert "bleu" in measured and "eval_bleu" in tuned
    assert len(tried.splitlines()) >= 7 and len(sampled.splitlines()) == 5 and used
    files = hub.files("your-name/tuned-vae")
    assert "delta.safetensors" in files and b"| continued_from | general-english |" in files["README.md"]
    assert [len(ast.literal_eval(printed)) for printed in pushed["sharing"]] == [3]


def test_a_bad_token_is_refused_before_training(session):
    status, error = session[2]["bad_token"]
    assert status == 2 and "hf auth login" in error and "Step " not in error


def test_a_backbone_that_cannot_be_downloaded_is_named(session):
    status, error = session[3]["no_backbone"]
    assert status == 2 and "its encoder, gone/encoder at revision" in error


def test_a_delta_over_local_folders_is_not_pushed(space, make_trainer, monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfApi.create_repo", None)
    with pytest.raises(ValueError, match="nobody else could load"):
        make_trainer(space.model, space.processor, save_delta=True, push_to_hub=True)
    for pushing in (space, space.model):
        with pytest.raises(ValueError, match="nobody else could load"):
            pushing.push_to_hub("me/local", delta=True)


def test_a_failed_connection_is_an_os_error():
    with pytest.raises(ConnectionError, match="could not be reached to push me/model"), hub_errors("me/model"):
        raise HTTPError("refused")


def test_an_adapter_and_a_pipeline_open_by_id(session):
    _, _, pushed, loaded = session
    assert pushed["adapter_outputs"]["means"] != pushed["outputs"]["means"]
    for found, name in ((loaded["adapter"]["means"], "adapter_outputs"), (loaded["pipeline"], "outputs")):
        torch.testing.assert_close(torch.tensor(found), torch.tensor(pushed[name]["means"]), atol=1e-4, rtol=0)


def test_the_notebook_ends_with_a_model_on_the_hub(session):
    hub, _, pushed, _ = session
    assert "After: BLEU" in pushed["notebook"] and len(ast.literal_eval(pushed["notebook"].splitlines()[-1])) == 3
    assert "delta.safetensors" in hub.files("me/tuned-vae")
