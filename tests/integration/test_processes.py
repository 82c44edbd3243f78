import json
import socket
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from tiny import INJECTIONS, SENTENCES, assert_same_weights

from optimus_hf import OptimusForVAE


def torchrun():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = f"--nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}"
    return [sys.executable, "-m", "torch.distributed.run", *flags.split()]


def test_two_processes_equal_one(build, tmp_path):
    (tmp_path / "sentences.txt").write_text("\n".join(SENTENCES[:32]))
    designs = {f"{p}-{i}": {"pooling": p, "injection": i} for p, i in product(["pooler", "mean"], INJECTIONS)}
    designs["lora"] = {}
    for name, design in designs.items():
        for part in build(dropout=0.0, **design):
            part.save_pretrained(tmp_path / f"start-{name}")
    script = Path(__file__).with_name("two_process_run.py")
    subprocess.run([sys.executable, script, tmp_path, "1"], check=True, timeout=600)
    subprocess.run([*torchrun(), script, tmp_path, "2"], check=True, timeout=600)

    for name in designs:
        folders = [tmp_path / f"{processes}-start-{name}" for processes in (1, 2)]
        assert_same_weights(*map(OptimusForVAE.from_pretrained, folders), atol=1e-6)
        one, two = (json.loads((folder / "trainer_state.json").read_text())["log_history"][2] for folder in folders)
        assert two == pytest.approx(one, rel=1e-4) and {"nll", "kl", "beta"} <= one.keys()


def test_the_train_command_prints_one_result_from_two_processes(backbone, tmp_path):
    backbones = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    flags = "--output-dir", tmp_path, "--max-steps", "3", "--use-cpu", "--json"
    command = [*torchrun(), "-m", "optimus_hf", "train", *backbones, *flags]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=600)
    assert json.loads(done.stdout)["epoch"] == pytest.approx(3 * 32 / 3838, rel=0.01)
    assert OptimusForVAE.from_pretrained(tmp_path).config.latent_size == 256
