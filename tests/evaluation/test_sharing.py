import json
import subprocess
from pathlib import Path

import pytest
import torch
from launching import accelerate, torchrun
from tiny import SENTENCES

from optimus_hf import evaluate_vae


def test_one_process_has_nobody_to_share_with(build):
    inputs = *build(decode_length=2), SENTENCES[:2]
    assert evaluate_vae(*inputs, samples=1, distributed=True) == evaluate_vae(*inputs, samples=1)


def test_several_processes_refuse_standard_input(cli, trained, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    status, _, error = cli("evaluate", "-", "--model", trained)
    assert status == 2 and "cannot each read standard input" in error


@pytest.mark.slow
def test_two_processes_share_the_work_and_report_what_one_does(build_any, tmp_path):
    designs = {"cvae": {}, "lstm": {"mean_norm": "batch"}, "optimus": {"learned_size": 8, "wording_tokens": 20}}
    for name, design in designs.items():
        *parts, data = build_any(name, decode_length=4, **design)
        for part in parts:
            part.save_pretrained(tmp_path / f"model-{name}")
        torch.save(list(data)[:23], tmp_path / f"model-{name}/data.pt")
    script = Path(__file__).with_name("shared_evaluation_run.py")
    subprocess.run([*accelerate(), script, tmp_path], check=True, timeout=600)


@pytest.mark.slow
def test_the_command_prints_one_report_for_two_processes(cli, trained, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    command = "evaluate", tmp_path / "in.txt", "--model", trained, "--device", "cpu", "--batch-size", "8", "--json"
    done = subprocess.run([*torchrun(), "-m", "optimus_hf", *command], stdout=subprocess.PIPE, check=True, timeout=600)
    assert json.loads(done.stdout) == json.loads(cli(*command)[1])
