"""What a new process imports, and what it has registered by then."""

import ast
import gc
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import optimus_hf
from optimus_hf import launch

PYTHON_M = [sys.executable, "-m", "optimus_hf"]
SCRIPT = [shutil.which("optimus-hf", path=sysconfig.get_path("scripts"))]
REGISTERED = """
import gc
from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, MODEL_MAPPING, PROCESSOR_MAPPING, AutoConfig
from transformers.pipelines import PIPELINE_REGISTRY

for model_type in {model_types}:
    config = type(AutoConfig.for_model(model_type))
    assert config in MODEL_MAPPING and config in PROCESSOR_MAPPING
assert type(AutoConfig.for_model("optimus")) in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
for task in "feature-extraction", "text-classification":
    assert PIPELINE_REGISTRY.supported_tasks[task]["impl"].__new__.__module__ == "optimus_hf.models.pipelines"
assert gc.isenabled() and not gc.get_freeze_count()
"""


def imported_by(argv, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    run = subprocess.run(argv, capture_output=True, text=True)
    return run, {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


@pytest.mark.parametrize("command", [PYTHON_M, SCRIPT], ids=["python -m", "script"])
@pytest.mark.parametrize(
    ("flags", "status", "printed"),
    [(["--help"], 0, "reconstruct"), (["--version"], 0, optimus_hf.__version__), ([], 2, "required: COMMAND")],
)
def test_usage_needs_no_torch(monkeypatch, command, flags, status, printed):
    run, modules = imported_by([*command, *flags], monkeypatch)
    assert run.returncode == status and printed in run.stdout + run.stderr
    assert "optimus_hf.cli" in modules and not modules & {"numpy", "torch", "transformers"}


@pytest.mark.slow
def test_a_quoted_sentence_needs_no_trainer_and_no_tables(monkeypatch, trained):
    run, modules = imported_by([*SCRIPT, "reconstruct", "A dog runs.", "--model", trained], monkeypatch)
    assert run.returncode == 0 and "torch" in modules
    assert not modules & {"datasets", "matplotlib", "openpyxl", "optimus_hf.training.trainer", "peft"}


@pytest.mark.parametrize(
    "first",
    [
        "import optimus_hf",
        pytest.param("import transformers, optimus_hf", marks=pytest.mark.slow),
        pytest.param("from optimus_hf.saving.sources import locate", marks=pytest.mark.slow),
    ],
)
def test_any_import_registers_the_auto_classes_and_the_pipelines(first):
    configs = optimus_hf.OptimusConfig, optimus_hf.LstmVAEConfig, optimus_hf.Seq2SeqCVAEConfig
    code = first + REGISTERED.format(model_types=[config.model_type for config in configs])
    run = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("argv", "original", "expected"),
    [
        (["bin/optimus-hf", "-h"], [], True),
        (["Scripts/optimus-hf.exe", "--version"], [], True),
        (["-m", "--help"], ["python", "-X", "utf8", "-m", "optimus_hf", "--help"], True),
        (["bin/optimus-hf", "train", "--help"], [], False),
        (["optimus-hf.py", "--help"], [], False),
        (["-m", "--help"], ["python", "-m", "my_package", "--help"], False),
        (["-m", "-p", "optimus_hf"], ["python", "-m", "my_package", "-p", "optimus_hf"], False),
        ([""], ["python"], False),
        ([], [], False),
    ],
)
def test_only_the_commands_own_usage_skips_the_imports(monkeypatch, argv, original, expected):
    monkeypatch.setattr(sys, "argv", argv)
    monkeypatch.setattr(sys, "orig_argv", original)
    assert launch.only_prints_usage() is expected


def test_the_command_collects_garbage_again_after_its_imports(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["optimus-hf", "train"])
    with pytest.raises(ImportError), launch.lasting_imports():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_type_checkers_see_the_names_that_are_imported_on_first_use():
    nodes = ast.walk(ast.parse(Path(optimus_hf.__file__).read_bytes()))
    seen = {(alias.name, f".{node.module}") for node in nodes if type(node) is ast.ImportFrom for alias in node.names}
    assert optimus_hf._ON_FIRST_USE.items() <= seen
    assert optimus_hf._ON_FIRST_USE.keys() == set(optimus_hf.__all__) - vars(optimus_hf).keys()
