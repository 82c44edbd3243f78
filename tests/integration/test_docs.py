"""Runs the `python` and `sh` blocks of the README and the docs, with tiny backbones in place of the Hub's."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pages import PAGES, README, TUTORIAL, blocks, commands, tagged_blocks
from tiny import SENTENCES, VERBS, add_directions

from optimus_hf import LatentSpace
from optimus_hf.cli import COMMANDS
from optimus_hf.models.optimus.architecture import RECIPES
from optimus_hf.saving.sources import DEFAULT_MODEL, SHIPPED


def every(tag):
    """The tutorial's steps build on each other, so hub_session.py follows them in order."""
    return [
        pytest.param(block, id=f"{page.name}-{index}")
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


@pytest.fixture
def folder(trained, shipped, with_directions, backbone, tmp_path, monkeypatch):
    """A model and a file of the reader's own."""
    monkeypatch.setitem(SHIPPED, DEFAULT_MODEL, with_directions)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "my-vae")
    Path("sentences.txt").write_text("\n".join(SENTENCES[:8]))
    Path("verbs.txt").write_text(
        "\n".join(map(" ".join, [VERBS[0], ["walk", "walks", "walking", "walked"], VERBS[-1]]))
    )
    monkeypatch.setitem(RECIPES, "fast", replace(RECIPES["fast"], encoder=backbone("bert"), decoder=backbone("gpt2")))


@pytest.mark.parametrize("code", every("python"))
def test_snippets_run(folder, backbone, tmp_path, code):
    before = set(tmp_path.iterdir())
    code = code.replace("google-bert/bert-base-cased", backbone("bert"))
    printed = []
    exec(
        code.replace("openai-community/gpt2", backbone("gpt2")), {"print": lambda *values, **_: printed.append(values)}
    )
    assert len(printed) >= code.count("print(")
    assert [values for values in printed if re.search(r"\bnan\b|^\((None|\[\]|''),\)$", repr(values))] == []
    new = set(tmp_path.iterdir()) - before
    assert all(tmp_path / name in new for name in re.findall(r'save_pretrained\("([^"]+)"', code))
    assert printed or new


@pytest.mark.parametrize("script", every("sh"))
def test_commands_run(folder, cli, critic, script):
    assert commands(script)
    for argv in commands(script):
        if argv[-2:] == ["--output-dir", "my-vae"]:
            shutil.rmtree("my-vae")
        status, _, error = cli(*argv, *["--critic", critic] * ("--probes" in argv))
        assert status == 0, error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(cli, page):
    text = page.read_text("utf-8")
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    helps = "".join(cli(command, "--help")[1] for command in COMMANDS)
    assert set(re.findall(r"`(--[a-z-]+)", text)) <= set(re.findall(r"--[a-z-]+", helps))


def test_no_block_of_the_first_pages_goes_unrun():
    assert {tag for tag, _ in tagged_blocks(README)} <= {"sh", "python", "console", "sh server", "text"}
    assert {tag for tag, _ in tagged_blocks(TUTORIAL)} <= {"sh", "python", "console", "sh hub", "python hub"}
