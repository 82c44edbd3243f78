"""The scripts and launch settings in examples/pretraining."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from accelerate.commands.config.config_args import load_config_from_file
from launching import PRETRAINING, free_port
from tiny import CORPUS

# Stand-ins for Slurm, which start both nodes on this machine.
SLURM = {
    "scontrol": "echo 127.0.0.1; echo 127.0.0.1",
    "srun": 'SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!',
}


def test_accelerate_reads_every_configuration():
    configs = {file.stem: load_config_from_file(str(file)) for file in PRETRAINING.glob("accelerate/*.yaml")}
    found = {name: (c.distributed_type.value, c.num_machines, c.num_processes) for name, c in configs.items()}
    assert found == {
        "one_gpu": ("NO", 1, 1),
        "many_gpus": ("MULTI_GPU", 1, 8),
        "many_nodes": ("MULTI_GPU", 2, 16),
        "fsdp": ("FSDP", 1, 8),
        "two_cpus": ("MULTI_GPU", 1, 2),
    }


@pytest.mark.slow
@pytest.mark.parametrize("script", ["pretrain.sh", "slurm.sh"])
def test_the_scripts_pretrain_on_documents(backbone, cli, tmp_path, script):
    documents, folder = tmp_path / "documents.jsonl", tmp_path / "a run"
    documents.write_text("\n".join(json.dumps({"text": " ".join(CORPUS[start::120])}) for start in range(60)))
    environment = os.environ | {"PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])}
    processes = 1
    if script == "slurm.sh":
        assert cli("split", documents, "--output-dir", folder / "sentences")[0] == 0
        for name, line in SLURM.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
            (tmp_path / name).chmod(0o755)
        environment |= {"SLURM_NNODES": "2", "SLURM_GPUS_ON_NODE": "1", "SLURM_JOB_NODELIST": "n[1-2]"}
        environment["MASTER_PORT"], processes = free_port(), 2
    flags = "--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--max-length", "40"
    flags += "--learning-rate", "3e-3", "--logging-steps", "1"
    subprocess.run(
        [f"./{script}", documents, folder, *flags], cwd=PRETRAINING, env=environment, check=True, timeout=600
    )

    settings = json.loads((folder / "model/training_args.json").read_text())
    assert (settings["world_size"], settings["kl_threshold"], settings["max_steps"]) == (processes, 1, 120 // processes)
    logs = [
        log for log in json.loads((folder / "model/trainer_state.json").read_text())["log_history"] if "loss" in log
    ]
    assert "".join("1" if log["beta"] else "0" for log in logs).count("01") == 10
    assert logs[-1]["nll"] < 0.7 * logs[0]["nll"]
