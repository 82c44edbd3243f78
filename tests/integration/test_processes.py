import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from launching import accelerate, free_port, torchrun
from tiny import INJECTIONS, SENTENCES, assert_same_weights

from optimus_hf import OptimusForVAE

HERE = Path(__file__).parent


def history(folder):
    entries = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    varying = "time", "second", "flos"
    return [{name: value for name, value in entry.items() if not name.endswith(varying)} for entry in entries]


def test_two_processes_equal_one(build, tmp_path):
    (tmp_path / "sentences.txt").write_text("\n".join(SENTENCES[:31]))
    designs = {f"{p}-{i}": {"pooling": p, "injection": i} for p, i in product(["pooler", "mean"], INJECTIONS)}
    designs |= {"lora": {}, "accumulated": {}, "stream": {}}
    for name, design in designs.items():
        for part in build(dropout=0.0, **design):
            part.save_pretrained(tmp_path / f"start-{name}")
    subprocess.run([sys.executable, HERE / "two_process_run.py", tmp_path, "1"], check=True, timeout=600)
    subprocess.run([*accelerate(), HERE / "two_process_run.py", tmp_path, "2"], check=True, timeout=600)

    for name in designs:
        folders = [tmp_path / f"{processes}-start-{name}" for processes in (1, 2)]
        assert_same_weights(*map(OptimusForVAE.from_pretrained, folders), atol=1e-6)
        for one, two in zip(*map(history, folders), strict=True):
            assert two == pytest.approx(one, rel=1e-4, abs=1e-5), name
    logged, *_, evaluated = history(tmp_path / "2-start-stream")
    assert {"nll", "kl", "beta"} <= logged.keys() and {"eval_loss", "eval_bleu", "eval_kl"} <= evaluated.keys()


@pytest.fixture
def command(backbone, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    backbones = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    return ["train", tmp_path / "in.txt", *backbones, "--max-steps", "4", "--use-cpu", "--bf16", "false", "--json"]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-5000:]
    return done


@pytest.mark.slow
def test_the_train_command_speaks_once_for_two_processes(command, tmp_path):
    done = run(*torchrun(), "-m", "optimus_hf", *command, "--streaming", "--output-dir", tmp_path / "out")
    assert json.loads(done.stdout)["steps"] == 4 and done.stderr.count("a stream of sentences on 2 processes") == 1
    assert OptimusForVAE.from_pretrained(tmp_path / "out").config.training_run["settings"]["world_size"] == 2


@pytest.mark.slow
def test_two_nodes_train_as_two_processes_do(command, tmp_path):
    run(*accelerate(), "-m", "optimus_hf", *command, "--output-dir", tmp_path / "one")
    launch = accelerate("many_nodes", free_port())
    train = "-m", "optimus_hf", *command, "--output-dir", tmp_path / "two"
    nodes = [subprocess.Popen([*launch, "--machine_rank", rank, *train], stdout=subprocess.PIPE) for rank in "01"]
    first, second = (node.communicate(timeout=600)[0] for node in nodes)
    assert [node.returncode for node in nodes] == [0, 0] and json.loads(first)["steps"] == 4 and not second
    one, two = (OptimusForVAE.from_pretrained(tmp_path / name) for name in ("one", "two"))
    assert two.config.training_run["settings"]["world_size"] == 2
    assert_same_weights(one, two, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("decoder", "wording"), [("gpt2", "20"), ("llama", "0")])  # with tied embeddings, and without
def test_sharded_training_equals_plain_training_and_resumes(command, backbone, tmp_path, decoder, wording):
    command += ["--wording-tokens", wording]
    command += ["--decoder", backbone(decoder), "--recipe", "paper", "--learning-rate", "0.01"]
    command += ["--adam-epsilon", "1"]  # or Adam would turn rounding errors in zero gradients into whole steps
    command += ["--eval-file", tmp_path / "in.txt", "--prior-components", "0", "--save-steps", "2", "--output-dir"]
    run(*accelerate(), "-m", "optimus_hf", *command, tmp_path / "plain")
    plain = OptimusForVAE.from_pretrained(tmp_path / "plain")
    for flags in ([], ["--resume"]):
        done = run(*accelerate("fsdp"), HERE / "sharded_run.py", *command, tmp_path / "sharded", *flags)
        assert_same_weights(OptimusForVAE.from_pretrained(tmp_path / "sharded"), plain, atol=1e-6)
        (tmp_path / "sharded/checkpoint-4/trainer_state.json").unlink()
    assert "Resuming from" in done.stderr and json.loads(done.stdout)["eval_loss"] > 0


@pytest.mark.slow
def test_adapters_are_refused_under_fsdp(command, tmp_path):
    launch = [*accelerate("fsdp"), HERE / "sharded_run.py", *command, "--output-dir", tmp_path / "out"]
    assert "Adapters cannot be merged" in subprocess.run(launch, capture_output=True, text=True, timeout=600).stderr
