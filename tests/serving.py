"""Runs the demo page in a process of its own."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(argv, folder, **variables):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    with subprocess.Popen(argv, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            said = []
            while "The page is at" not in (line := run.stderr.readline()):
                assert line, "".join(said)
                said.append(line)
            yield line.split()[4].rstrip(".")
        finally:
            run.send_signal(signal.SIGTERM)
