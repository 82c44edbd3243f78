"""Installs the last commit into a new environment. It downloads the dependencies and the shipped model's backbones."""

import os
import re
import shlex
import shutil
import subprocess
from functools import partial
from importlib.metadata import version

import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from mock_hub import MockHub
from pages import NOTEBOOK, README, ROOT, TUTORIAL, blocks, commands
from serving import free_port, serving

from optimus_hf import LatentSpace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("install") / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    (folder.parent / "constraints.txt").write_text(f"torch=={version('torch')}")  # not gigabytes of another build
    return folder


@pytest.fixture(scope="module")
def shell(clone):
    variables = {"PIP_CONSTRAINT": str(clone.parent / "constraints.txt"), "PYTEST_ADDOPTS": "tests/latent"}

    def shell(script, folder=clone, **more):
        run = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=os.environ | variables | more, capture_output=True
        )
        assert run.returncode == 0, run.stderr.decode()
        return run.stdout.decode(), run.stderr.decode()

    return shell


def test_the_readme_and_the_tutorial_install(shell, clone):
    assert shell(blocks(README, "sh")[0])[0].endswith(blocks(README, "text")[0])
    printed = [shell(script)[0] for page in (README, TUTORIAL) for script in blocks(page, "console")]
    assert " passed" in "".join(printed)
    (script,) = blocks(README, "sh server")
    shell(f"source .venv/bin/activate && {script.partition('optimus-hf ')[0].rstrip('& ')}")
    port = free_port()
    with serving([clone / ".venv/bin/optimus-hf", *commands(script)[0], "--port", str(port)], clone) as url:
        assert url == f"http://127.0.0.1:{port}/"


@pytest.fixture(scope="module")
def with_old_torch(shell, clone):
    """Runs a script in an environment that began with the lowest torch, which must still be there afterwards."""
    venv = clone.parent / "old-torch"

    def with_old_torch(script, folder, **more):
        printed = shell(f"source '{venv}/bin/activate'; {script}", folder, **more | {"PIP_CONSTRAINT": ""})
        assert shell(f"'{venv}/bin/pip' freeze | grep ^torch==")[0] == "torch==2.9.0\n"
        return printed

    shell(f"python3 -m venv '{venv}'")
    with_old_torch("pip install --no-compile torch==2.9.0", clone.parent)
    yield with_old_torch
    shutil.rmtree(venv)  # of several GB


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_command_works_outside_the_checkout(with_old_torch, clone, tmp_path, source):
    shell = partial(with_old_torch, folder=tmp_path)
    with_old_torch(f"git clean -fdx && pip uninstall --yes optimus-hf && pip wheel --no-deps -w '{tmp_path}' .", clone)
    shell(f"pip install '{next(tmp_path.glob('*.whl')) if source == 'wheel' else f'git+file://{clone}'}'")
    command = shlex.join(["optimus-hf", *commands(blocks(README, "sh")[0])[0]])
    shell(command)  # fills the cache
    assert shell(command) == (blocks(README, "text")[0], "")
    assert shell("optimus-hf conjugate walk --to past") == ("walked\n", "")
    assert "site-packages" in shell("python -c 'import optimus_hf; print(optimus_hf)'")[0]


def test_the_notebook_runs_from_its_install_to_its_push(with_old_torch, clone, tmp_path):
    LatentSpace.from_pretrained().interpolate("A dog runs.", "A cat sleeps.", 3)  # the mock Hub has no backbones
    with_old_torch("pip uninstall --yes optimus-hf && pip install ipykernel nbclient", clone)
    with MockHub() as hub:
        variables = hub.environment(tmp_path) | {"HF_HUB_CACHE": HF_HUB_CACHE}
        with_old_torch(f"jupyter execute --inplace {NOTEBOOK.name}", clone / "examples", **variables)
        assert "delta.safetensors" in hub.files("me/tuned-vae")
        hub.shutdown()
    before, after = map(float, re.findall(r"BLEU ([\d.]+)", (clone / "examples" / NOTEBOOK.name).read_text("utf-8")))
    assert after > before
