"""The models inside the package: how they are found, and what they hold. Benchmarks measure their quality."""

import json
import re
import shutil
from itertools import permutations

import pytest
import torch
from huggingface_hub import ModelCard
from pages import README, ROOT, blocks, commands
from tiny import SENTENCES

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor
from optimus_hf.saving.sources import SHIPPED

NAME, EARLIER, VERBS, EARLIER_VERBS = "general-english", "everyday-english", "english-tenses", "english-verbs"


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_small_pinned_and_has_a_card(name):
    folder = SHIPPED[name]
    assert sum(path.stat().st_size for path in folder.rglob("*")) <= {NAME: 30e6, EARLIER: 20e6}.get(name, 3e6)
    config = json.loads((folder / "config.json").read_bytes())
    assert config["prior_components"] and config["sample_posterior"] and config["beta"] > 0
    if name in (NAME, EARLIER):
        assert config["delta"] and [len(source["revision"]) for source in config["backbones"].values()] == [40, 40]
    assert not any(b'": "/' in path.read_bytes() for path in folder.rglob("*config.json"))  # no local path
    inside, card = ModelCard.load(folder / "README.md").data, ModelCard.load(ROOT / f"model_cards/{name}.md").data
    assert (inside.license, inside.base_model) == (card.license, card.base_model)


def test_it_is_the_default_and_has_a_name(shipped, space, cli):
    expected = space.encode(SENTENCES[:3])
    by_parts = LatentSpace(OptimusForVAE.from_pretrained(NAME), OptimusProcessor.from_pretrained(NAME))
    for found in (LatentSpace.from_pretrained(), LatentSpace.from_pretrained(NAME), by_parts):
        torch.testing.assert_close(found.encode(SENTENCES[:3]), expected)
    assert json.loads(cli("sample", "-n", 2, "--seed", 0, "--json")[1]) == space.sample(2, seed=0)


def test_a_folder_of_that_name_comes_first_but_is_never_the_default(shipped, space, build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).mkdir()
    with pytest.raises(ValueError, match=r"is not a model.*hides the included model"):
        LatentSpace.from_pretrained(NAME)
    LatentSpace(*build(latent_size=5)).save_pretrained(NAME)
    assert LatentSpace.from_pretrained(NAME).latent_size == 5
    assert LatentSpace.from_pretrained().latent_size == space.latent_size


def test_export_copies_it_and_never_replaces_it(trained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SHIPPED, NAME, shutil.copytree(trained, tmp_path / "installed"))
    status, _, error = cli("export", "installed", "--overwrite")
    assert status == 2 and "the model itself" in error
    assert cli("export", NAME, "--model", NAME)[0] == 0
    assert (tmp_path / NAME / "model.safetensors").is_file()


def test_conjugate_needs_no_model_and_ignores_a_folder_of_its_name(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / VERBS).mkdir()
    assert cli("conjugate", "Walk", "STOP", "unfriend", "go", "--to", "past") == (
        0,
        "Walked\nSTOPPED\nunfriended\nwent\n",
        "",
    )
    assert cli("conjugate", "hoping", "hopping", "--from", "progressive", "--to", "third")[1] == "hopes\nhops\n"


def test_the_commonest_verbs_have_no_error():
    space = LatentSpace.from_pretrained(VERBS)
    table = [line.split() for line in (ROOT / "examples/tenses/commonest.txt").read_text().splitlines()]
    forms = dict(zip(space.conditions, map(list, zip(*table, strict=True)), strict=True))
    for source, target in permutations(forms, 2):
        assert space.conjugate(forms[source], source, target) == forms[target]
    assert space.conjugate(["am", "are", "were"], ["base", "base", "past"], "third") == ["is"] * 3
    assert space.conjugate(["am", "are"], "base", "past") == ["was", "were"]


@pytest.mark.parametrize("name", [VERBS, EARLIER_VERBS])
def test_the_verb_card_shows_what_the_model_writes(name):
    space, card = LatentSpace.from_pretrained(name), (ROOT / f"model_cards/{name}.md").read_text("utf-8")
    assert space.model.dtype == torch.float32
    rows = re.findall(r"^\| (\w+) \| (\w+) \| (\w+) \| (\w+) \| (?:yes|no) \|$", card, re.M)
    words, *forms = map(list, zip(*rows, strict=True))
    assert [space.conjugate(words, "base", tense) for tense in space.conditions[1:]] == forms


@pytest.mark.slow
def test_the_readme_shows_what_its_command_prints(cli):
    (argv,) = commands(blocks(README, "sh")[0])
    assert cli(*argv) == (0, blocks(README, "text")[0], "")


@pytest.mark.slow
@pytest.mark.parametrize("name", [NAME, EARLIER])
def test_an_included_model_keeps_its_vectors(name):
    recorded = json.loads((ROOT / "tests/formats/included.json").read_bytes())  # every twelfth learned number
    found = LatentSpace.from_pretrained(name, device="cpu").encode(recorded["sentences"])[:, :384:12]
    torch.testing.assert_close(found, torch.tensor(recorded["vectors"][name]), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_default_models_card_shows_what_it_writes():
    space, card = (
        LatentSpace.from_pretrained(),
        (ROOT / f"model_cards/{NAME}.md").read_text("utf-8").replace("\\$", "$"),
    )
    rows = re.findall(rf"^\| ({'|'.join(space.directions)})[^|]*\| (.+?) \| (.+?) \|$", card, re.M)
    assert len(rows) > 10
    for name, text, result in rows:
        assert space.edit(text, name) == [text if result == "unchanged" else result]
    assert "\n".join(space.vary("How do I change the address on my order?", 3, seed=0)) in card
    assert "\n".join(space.sample(8, seed=0)) in card
    with pytest.raises(ValueError, match=EARLIER):
        space.decode(torch.zeros(384))


def test_vectors_of_the_earlier_default_are_told_where_to_go(space):
    with pytest.raises(ValueError, match=f'from_pretrained\\("{EARLIER}"\\)'):
        space.decode(torch.zeros(2, 384))
