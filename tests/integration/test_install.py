"""Installs the last commit into a new environment. It downloads the dependencies and the shipped model's backbones."""

import os
import subprocess
from importlib.metadata import version

import pytest
from pages import README, ROOT, TUTORIAL, blocks, commands
from serving import free_port, serving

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

    def shell(script, folder=clone):
        run = subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | variables, capture_output=True)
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_command_works_outside_the_checkout(shell, clone, tmp_path, source):
    shell("python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/pip uninstall --yes optimus-hf")
    shell(f"git clean -fdx --exclude .venv && .venv/bin/pip wheel --no-deps --wheel-dir '{tmp_path}' .")
    shell(f".venv/bin/pip install '{next(tmp_path.glob('*.whl')) if source == 'wheel' else f'git+file://{clone}'}'")
    argv = clone / ".venv/bin/optimus-hf", *commands(blocks(README, "sh")[0])[0]
    subprocess.run(argv, cwd=tmp_path, check=True)  # fills the cache
    run = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == (blocks(README, "text")[0], "")
    assert shell(f"'{argv[0]}' conjugate walk --to past", tmp_path) == ("walked\n", "")
    imported, _ = shell(f"'{clone}/.venv/bin/python' -c 'import optimus_hf; print(optimus_hf)'", tmp_path)
    assert "site-packages" in imported
