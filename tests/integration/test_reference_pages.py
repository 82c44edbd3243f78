"""The pages that docs/generate_reference.py writes."""

import inspect
import re
from dataclasses import fields
from functools import cached_property

import pytest
from transformers import TrainingArguments

import optimus_hf
from docs import generate_reference
from optimus_hf import tasks
from optimus_hf.cli import COMMANDS
from optimus_hf.models.architecture import ARCHITECTURES


@pytest.fixture(scope="module")
def pages():
    with pytest.MonkeyPatch.context() as patch:
        for name, architecture in list(ARCHITECTURES.items()):
            if not architecture.__module__.startswith("optimus_hf."):  # another test registered it
                patch.delitem(ARCHITECTURES, name)
        yield {path.name: text for path, text in generate_reference.pages().items()}


def test_the_committed_pages_are_current(pages):
    stale = [name for name, text in pages.items() if (generate_reference.REFERENCE / name).read_text("utf-8") != text]
    assert stale == [], "Run: python docs/generate_reference.py"


def section(page, name):
    """What lies under a heading, up to the next of its level or above."""
    return re.search(rf"^(#+) `{name}`\n(.*?)(?=^(?!\1#)#+ |\Z)", page, re.DOTALL | re.MULTILINE)[2]


@pytest.mark.parametrize(("package", "page"), [(optimus_hf, "api.md"), (tasks, "tasks.md")], ids=["api", "tasks"])
def test_every_public_name_is_there_with_its_methods(pages, package, page):
    for name in package.__all__:
        item, text = getattr(package, name), section(pages[page], name)
        if package is tasks and name in optimus_hf.__all__:
            continue
        assert item.__doc__.split()[0] in text, name
        for member, value in vars(item).items() if inspect.isclass(item) else ():
            function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            is_ours = inspect.isfunction(function) and inspect.unwrap(function).__module__ == item.__module__
            if (is_ours or isinstance(value, cached_property)) and not member.startswith("_"):
                assert re.search(rf"^{name}\.{member}\b", text, re.MULTILINE), f"{name}.{member}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_of_ours_is_there(pages, cli, command):
    page = pages["commands.md"]
    text = section(page, command)
    for group in re.findall(r"\[([a-z ]+)\]\(#", text):
        text += page.partition(f"### {group.capitalize()}\n")[2].partition("###")[0]
    flags = set(re.findall(r"^  (--?[a-z][\w-]*)", cli(command, "--help")[1], re.MULTILINE)) - {"-h", "--json"}
    stock = {field.name for field in fields(TrainingArguments)} if command == "train" else set()
    ours = {flag.replace("_", "-") for flag in flags if re.sub("^--(no_)?", "", flag) not in stock}
    assert ours and ours - set(re.findall(r"`(--?[a-z][\w-]*)", text)) == set()
