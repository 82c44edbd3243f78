"""Runs the `python` and `sh` blocks of the README and the docs: on tiny models and, as slow tests, as written."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pages import LINKING, PAGES, README, ROOT, TUTORIAL, anchors, blocks, commands, name_of, prose, tagged_blocks
from tiny import SENTENCES, VERBS, add_directions

from optimus_hf import LatentSpace
from optimus_hf.cli import COMMANDS, main
from optimus_hf.models.optimus.architecture import RECIPES
from optimus_hf.saving.sources import DEFAULT_MODEL, SHIPPED


def every(tag):
    """The quick start's steps build on each other, so hub_session.py follows them in order."""
    return [
        pytest.param(block, id=f"{name_of(page)}-{index}")
        for page in PAGES
        if page != TUTORIAL
        for index, block in enumerate(blocks(page, tag))
    ]


@pytest.fixture(scope="module")
def with_directions(trained, tmp_path_factory):
    space = LatentSpace.from_pretrained(trained, device="cpu")
    add_directions(space.model)
    space.save_pretrained(folder := tmp_path_factory.mktemp("included"))
    return folder


@pytest.fixture(scope="module")
def really_trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    (folder / "sentences.txt").write_text("\n".join(SENTENCES[:8]))
    assert main(["train", str(folder / "sentences.txt"), "--output-dir", str(folder / "my-vae")]) == 0
    return folder / "my-vae"


@pytest.fixture
def stand_ins(shipped, with_directions, backbone, monkeypatch):
    """Hub id -> the tiny model in its place"""
    monkeypatch.setitem(SHIPPED, DEFAULT_MODEL, with_directions)
    monkeypatch.setitem(RECIPES, "fast", replace(RECIPES["fast"], encoder=backbone("bert"), decoder=backbone("gpt2")))
    return {"google-bert/bert-base-cased": backbone("bert"), "openai-community/gpt2": backbone("gpt2")}


@pytest.fixture(params=["tiny", pytest.param("real", marks=pytest.mark.slow)])
def replaced(request, tmp_path, monkeypatch):
    """Works among a model and files of the reader's own, and gives the stand-ins, if there are any."""
    is_tiny = request.param == "tiny"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(request.getfixturevalue("trained" if is_tiny else "really_trained"), "my-vae")
    Path("sentences.txt").write_text("\n".join(SENTENCES[:8]))
    reviews = [f'"{text}",{("positive", "negative")[index % 2]}' for index, text in enumerate(SENTENCES[:8])]
    Path("reviews.csv").write_text("\n".join(["text,label", *reviews]))
    Path("verbs.txt").write_text(
        "\n".join(map(" ".join, [VERBS[0], ["walk", "walks", "walking", "walked"], VERBS[-1]]))
    )
    yield request.getfixturevalue("stand_ins") if is_tiny else {}
    if not is_tiny:  # real models would fill the disk
        monkeypatch.undo()
        shutil.rmtree(tmp_path)


@pytest.mark.parametrize("code", every("python"))
def test_snippets_run(replaced, tmp_path, code):
    before = set(tmp_path.iterdir())
    for name, folder in replaced.items():
        code = code.replace(name, folder)
    printed = []
    exec(code, {"print": lambda *values, **_: printed.append(values)})
    assert len(printed) >= code.count("print(")
    assert [values for values in printed if re.search(r"\bnan\b|^\((None|\[\]|''),\)$", repr(values))] == []
    new = set(tmp_path.iterdir()) - before
    assert all(tmp_path / name in new for name in re.findall(r'save_pretrained\("([^"]+)"', code))
    assert printed or new


@pytest.mark.parametrize("script", every("sh"))
def test_commands_run(replaced, cli, critic, script):
    assert commands(script)
    for argv in commands(script):
        if argv[-2:] == ["--output-dir", "my-vae"]:
            shutil.rmtree("my-vae")
        status, _, error = cli(*argv, *["--critic", critic] * ("--probes" in argv and bool(replaced)))
        assert status == 0, error


@pytest.mark.parametrize("page", LINKING, ids=name_of)
def test_links_and_their_anchors_exist(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_flags_exist(cli):
    flags = set(re.findall(r"--[a-z0-9-]+", "".join(cli(command, "--help")[1] for command in COMMANDS)))
    named = [(name_of(page), flag) for page in PAGES for flag in re.findall(r"`(--[a-z0-9-]+)", prose(page))]
    assert [(page, flag) for page, flag in named if flag not in flags] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", prose(index))}
    assert set(index.parent.rglob("*.md")) - listed == {index}


def test_the_readme_is_short_and_shows_the_outputs_of_the_card():
    """A slow test holds the card to what the model writes."""
    assert len(README.read_text("utf-8").split()) <= 800
    card = (ROOT / f"model_cards/{DEFAULT_MODEL}.md").read_text("utf-8").replace("\\$", "$")
    code = "".join(blocks(README, "sh") + blocks(README, "python"))
    outputs = re.findall(r"^# (.*[.?])$", code, re.MULTILINE)  # the sentences
    assert outputs and [output for output in outputs if output not in card] == []


def test_no_block_of_the_first_pages_goes_unrun():
    assert {tag for tag, _ in tagged_blocks(README)} <= {"sh", "python", "console", "sh server", "text"}
    assert {tag for tag, _ in tagged_blocks(TUTORIAL)} <= {"sh", "python", "console", "sh hub", "python hub"}
