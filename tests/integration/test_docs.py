"""Runs the `python` and `sh` blocks of the README and the docs, with tiny backbones in place of the Hub's."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from tiny import SENTENCES

from optimus_hf.cli import COMMANDS
from optimus_hf.training.recipes import RECIPES

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *ROOT.glob("examples/*.md"),
    *ROOT.glob("model_cards/*.md"),
]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{index}")
        for page in PAGES
        for index, block in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    ]


@pytest.fixture
def folder(trained, backbone, tmp_path, monkeypatch):
    """What a reader has after the README's first command, and a file of their own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "my-vae")
    Path("sentences.txt").write_text("\n".join(SENTENCES[:8]))
    monkeypatch.setitem(RECIPES, "fast", replace(RECIPES["fast"], encoder=backbone("bert"), decoder=backbone("gpt2")))


@pytest.mark.parametrize("code", blocks("python"))
def test_snippets_run(folder, backbone, tmp_path, capsys, code):
    before = set(tmp_path.iterdir())
    code = code.replace("google-bert/bert-base-cased", backbone("bert"))
    exec(code.replace("openai-community/gpt2", backbone("gpt2")), {})
    assert capsys.readouterr().out or set(tmp_path.iterdir()) > before


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands_run(folder, cli, critic, script):
    commands = [shlex.split(line.partition("optimus-hf ")[2]) for line in script.splitlines() if "optimus-hf " in line]
    assert commands
    for argv in commands:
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
