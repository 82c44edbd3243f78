"""Starting several processes on this machine."""

import socket
import sys
from pathlib import Path

PRETRAINING = Path(__file__).parents[1] / "examples/pretraining"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun():
    flags = f"--nproc_per_node 2 --master_addr 127.0.0.1 --master_port {free_port()}"
    return [sys.executable, "-m", "torch.distributed.run", *flags.split()]


def accelerate(config="two_cpus", port=None):
    flags = (
        f"--num_processes 2 --mixed_precision no --main_process_ip 127.0.0.1 --main_process_port {port or free_port()}"
    )
    file = PRETRAINING / f"accelerate/{config}.yaml"
    return [sys.executable, "-m", "accelerate.commands.launch", "--config_file", str(file), *flags.split()]
