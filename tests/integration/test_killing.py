"""The train command, stopped from outside."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest
from launching import accelerate
from tiny import CORPUS, assert_same_weights

from optimus_hf import OptimusForVAE

pytestmark = pytest.mark.slow


@pytest.fixture
def command(backbone, tmp_path, monkeypatch):
    """With noise, dropout, adapters and a learned beta, over several passes of three shards."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "shards").mkdir()
    for index in range(3):
        (tmp_path / f"shards/{index}.txt").write_text("\n".join(CORPUS[index::12]))
    backbones = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    flags = (
        "--streaming --resume --max-steps 300 --dropout 0.1 --beta-schedule learned --target-kl 150 --latent-size 32"
    )
    return ["-m", "optimus_hf", "train", tmp_path / "shards", *backbones, *flags.split(), "--logging-steps", "1"]


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.0005)


def test_ten_kills_change_nothing(command, tmp_path):
    command = [sys.executable, *command, "--save-steps", "5", "--save-total-limit", "1", "--output-dir"]
    subprocess.run([*command, tmp_path / "unbroken"], check=True, capture_output=True)
    out, log, rng = tmp_path / "killed", tmp_path / "log", random.Random(0)

    def reached(step):
        return any(int(path.name.split("-")[1]) >= step for path in out.glob("checkpoint-*"))

    with log.open("w") as file:
        for kill, step in enumerate(sorted(rng.sample(range(5, 250, 10), 10))):
            process = subprocess.Popen([*command, out], stdout=file, stderr=file)
            wait_for(lambda step=step: reached(step), process)  # the checkpoint's folder has just been made
            time.sleep(rng.uniform(0, 0.02 if kill % 2 else 0.4))
            process.kill()
            assert process.wait() == -signal.SIGKILL
        subprocess.run([*command, out], check=True, stdout=file, stderr=file)
    assert "half written" in log.read_text()
    assert_same_weights(*(OptimusForVAE.from_pretrained(tmp_path / name) for name in ("unbroken", "killed")))


@pytest.mark.parametrize(("processes", "number"), [(1, signal.SIGTERM), (1, signal.SIGINT), (2, signal.SIGTERM)])
def test_a_signal_saves_a_checkpoint(command, tmp_path, processes, number):
    def start(name):
        launcher = accelerate() if processes == 2 else [sys.executable]
        with (tmp_path / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                [*launcher, *command, "--max-steps", "100", "--dataloader-num-workers", "1", "--output-dir", name],
                cwd=tmp_path,
                process_group=0,
                stderr=log,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
            )

    process, log = start("stopped"), tmp_path / "stopped.log"
    wait_for(lambda: log.read_text().count("'nll'") > 3, process)
    os.killpg(process.pid, number)
    assert process.wait(600) != 0
    [step] = re.findall(rf"Stopped by {number.name}, after saving .*checkpoint-(\d+)", log.read_text())
    assert json.loads((tmp_path / f"stopped/checkpoint-{step}/trainer_state.json").read_text())["global_step"] < 100
    assert not (tmp_path / "stopped/config.json").exists()

    assert start("stopped").wait(600) == start("unbroken").wait(600) == 0
    assert re.search(rf"Resuming from .*checkpoint-{step}\b", log.read_text())
    assert_same_weights(*(OptimusForVAE.from_pretrained(tmp_path / name) for name in ("unbroken", "stopped")))
