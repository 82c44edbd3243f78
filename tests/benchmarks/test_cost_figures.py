"""The benchmarks of time and memory: what they run and how they count, but never how long it takes."""

import json
import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np
import pytest
from running import command, commands_in_process, drawn, report_of, run, thread_pool, write
from tiny import CORPUS

from benchmarks import evaluation_scaling, main_job, scale, start_up, training_memory
from benchmarks.speed import __main__ as speed
from benchmarks.speed import arithmetic, included, operators, race, workloads
from optimus_hf import LatentSpace
from optimus_hf.models.optimus.architecture import RECIPES

TEXTS = CORPUS[::59][:64]


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "text.txt", TEXTS)


@pytest.fixture
def backbones(backbone):
    return {"encoder": backbone("bert"), "decoder": backbone("gpt2")}


@pytest.fixture
def backbone_flags(backbones):
    return "--encoder", backbones["encoder"], "--decoder", backbones["decoder"]


def test_each_job_of_an_included_model_has_its_peer(file, trained):
    pytest.importorskip("sentence_transformers")
    sizes = {"TOKENS": range(99), "SHORT": range(99), "ALONE": 1, "TOGETHER": 2, "PATHS": 1, "EMBEDDED": 9}
    edit = TEXTS[:1], TEXTS[1:2]
    report = report_of(
        included, file, "--model", trained, "--device", "cpu", "--repeats", 1, UNKNOWN_EDIT=edit, **sizes
    )
    rows = drawn("included_speed", report)["included-speed"]
    assert [row[1] for row in rows] == ["1", "2"] * 4 + ["1", "9"] and rows[-1][0] == "embed"
    assert all(job["turns"] == {who: [job[who]] for who in ("ours", "peer")} for job in report["jobs"].values())
    with pytest.raises(SystemExit, match="it takes 60 sentences"):
        run(included, file, "--model", trained)


def test_the_operators_shares_are_parts_of_one_turn(file, backbones, monkeypatch):
    monkeypatch.setattr(workloads, "_POOL", 64)
    monkeypatch.setattr(workloads, "TOKENS", 2)
    printed = run(operators, file, "interpolate", get_recipe=lambda _: SimpleNamespace(**backbones))
    shares, names = zip(*re.findall(r"([\d.]+)% (.*)", printed), strict=True)
    assert names[0] == "matrix products" and len(set(names)) == 7 and 0 < sum(map(float, shares)) <= 100


ECHO = """
import json, sys
task = json.loads(sys.stdin.readline())
print(json.dumps({"steps": len(task["sentences"]), "seconds": task["seconds"], "reconstructions": task["held_out"]}))
"""


def test_the_race(file, backbones, tmp_path, monkeypatch):
    """In LangVAE's place is a program that gives every sentence back."""
    peer = write(tmp_path / "python", ["#!/bin/sh", f"exec '{sys.executable}' -c '{ECHO}'"])
    peer.chmod(0o700)
    monkeypatch.setattr(arithmetic, "_SIZES", [8])
    monkeypatch.setattr(workloads, "_POOL", 64)
    monkeypatch.setattr(race, "_BACKBONES", tuple(backbones.values()))
    monkeypatch.setitem(RECIPES["fast"].training, "max_steps", 3)
    monkeypatch.setattr(race, "HELD_OUT", 4)
    monkeypatch.setattr(race, "PAPER_ALLOWANCE", 0)
    flags = "--held-out", file, "--langvae", peer, "--device", "cpu", "--jobs", "--json"
    report = report_of(speed, file, *flags, get_recipe=lambda _: SimpleNamespace(**backbones))
    tables = drawn("race", report)
    fast, *peers, paper = tables.pop("race")
    assert not tables and [row[3:] for row in peers] == [["64", "100"]] * 2
    assert fast[2] == f"stopped at {peers[0][2]}" and float(fast[4]) < race.GOAL
    assert (fast[3], paper[0], paper[3]) == ("3", "paper", "1")


def test_start_up_takes_turns_and_keeps_the_bare_program_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    script, names = 'echo "$0 $HF_HUB_OFFLINE" >> "$1"', list(start_up.programs())
    programs = {name: ["sh", "-c", script, name, str(tmp_path / "log")] for name in names}
    report = report_of(start_up, "--repeats", 3, programs=lambda: programs)
    timed = [f"{name} {name == 'bare':d}" for name in names]
    assert (tmp_path / "log").read_text().splitlines() == [f"{name} 0" for name in names] + timed * 3
    ratio = median(report["one_sentence"]["turns"]) / median(report["bare"]["turns"])
    assert report["one_sentence_over_bare"] == ratio and drawn("start_up", report)["start-up"][1][-1] == f"{ratio:.2f}×"
    with pytest.raises(SystemExit, match="failed:\nno model"):
        run(start_up, programs=lambda: {"help": ["sh", "-c", "echo no model >&2; exit 1"]})


def test_the_programs_of_start_up_run(shipped, space, backbones):
    programs, variables = start_up.programs(), {}
    assert os.access(programs["help"][0], os.X_OK)
    assert command(*programs["one_sentence"][1:]).splitlines() == space.reconstruct("A dog runs.")
    exec(programs["bare"][-1], variables)
    assert variables["source"]["name"] == backbones["decoder"]


@pytest.mark.parametrize("pool", ["threads", pytest.param("processes", marks=pytest.mark.slow)])
def test_evaluation_scaling(file, trained, pool):
    constants = {"ProcessPoolExecutor": thread_pool} if pool == "threads" else {}
    report = report_of(evaluation_scaling, file, "--model", trained, "--sentences", 2, **constants)
    assert [report[part]["sentences"] for part in ("small", "large", "ratio")] == [2, 20, 10]
    assert 100 < report["small"]["peak_megabytes"] < 100_000


def test_training_memory_takes_its_steps_with_the_longest_sentence(tmp_path, backbone_flags):
    longest, seen = "A dog rests and rests and rests and rests and rests and rests.", {}

    def train(*argv):
        seen["sentences"] = Path(argv[1]).read_text().splitlines()
        seen["steps"] = json.loads(command(*argv, "--json"))["steps"]

    file = write(tmp_path / "text.txt", [*CORPUS[:300], longest, *CORPUS[300:600]])
    with commands_in_process(train):
        report = report_of(training_memory, file, "--steps", 2, *backbone_flags, "--prior-components", 0)
    assert len(set(seen["sentences"])) == 64 and longest in seen["sentences"]
    assert (seen["steps"], report["steps"], report["longest_words"]) == (2, 2, 13)


def test_scale_gives_each_command_its_rows(file, backbones, monkeypatch):
    """A command's cost is here what it wrote, or the steps that it had taken at its end."""
    for name in ("batching._ROWS_CHECKED", "corpus._SHUFFLED_ROWS"):  # a resume compares rows that the streams share
        monkeypatch.setattr(f"optimus_hf.training.{name}", 16)
    resumed = []

    def in_process(*arguments, launcher=()):
        printed, flags = command(*arguments), dict(pairwise(arguments))
        if arguments[0] == "train":
            state = json.loads((flags["--output-dir"] / "trainer_state.json").read_text())
            cost = state["global_step"]
            resumed.append(sorted(path.name for path in flags["--output-dir"].glob("checkpoint-*")))
        elif arguments[0] == "evaluate":
            cost = 0
        else:
            output = flags["--output"]
            cost = len(np.load(output) if output.suffix == ".npy" else output.read_text().splitlines())
        return printed, {"cpu_seconds": cost, "peak_megabytes": 100 + cost}

    sizes = {"ROWS": {"resume": 48, "encode": 3, "vary": 2}, "LATENT": 8, "EVALUATED": 4, "NOTE": 50}
    report = report_of(scale, file, BACKBONES=backbones, ProcessPoolExecutor=thread_pool, run=in_process, **sizes)
    resume, encode, vary = drawn("scale", report)["scale"]
    assert [resume[1], *resume[4:]] == ["48 → 480", "5.0 → 32.0 s", "4.0 s", "6.4×"]
    assert encode[1:] == ["3 → 30", "103 → 130 MB", "1.26×", "3.0 → 30.0 s", "1.0 s", "10.0×"]
    assert vary[4] == "4.0 → 40.0 s"  # each row, and its variation
    assert "checkpoint-2" not in resumed[-1]
    assert report["two_processes"]["sentences"] == 4


def test_scale_measures_a_real_process():
    printed, cost = scale.run("encode", launcher=["-c", "import sys; print(*sys.argv[1:])"])
    assert printed == "-m optimus_hf encode\n" and 1 < cost["peak_megabytes"] < 100_000 and cost["cpu_seconds"] > 0
    with pytest.raises(SystemExit, match="failed:\nno model"):
        scale.run("encode", launcher=["-c", "import sys; sys.exit('no model')"])


@pytest.mark.slow
def test_scale_evaluates_alike_in_two_processes(trained, tmp_path):
    (tmp_path / "model").symlink_to(trained)
    report = scale.compare_processes(tmp_path, TEXTS[:9])
    assert report["sentences"] == 9 and report["figures"] > 10 and report["largest_difference"] < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("start", ["backbones", "model"])
def test_the_main_job_has_no_wording(tmp_path, backbone_flags, trained, critic, start):
    file = write(tmp_path / "text.txt", CORPUS[::32])
    flags = backbone_flags if start == "backbones" else [f"--model={trained}"]
    flags = *flags, "--output-dir", tmp_path / "model", "--max-steps", 2, "--critic", critic
    with commands_in_process():
        report = report_of(main_job, file, file, *flags, SAMPLES=60, SENTENCES=8)
    assert not LatentSpace.from_pretrained(tmp_path / "model").model.config.wording_tokens
    tables = drawn("main_job", report)
    assert tables["main-job"][0][1:3] == [f"{report['kl']:.0f}", "8"] and len(tables["samples"]) == 2


def test_the_report_of_evaluate_is_drawn(file, build_any, tmp_path):
    LatentSpace(*build_any("lstm")[:2]).save_pretrained(tmp_path / "model")
    report = json.loads(command("evaluate", file, "--model", tmp_path / "model", "--samples", 2, "--json"))
    ((name, elbo, kl, *_),) = drawn("lstm_ptb", report)["lstm-ptb"]
    assert name == "LstmVAE" and float(elbo) == pytest.approx(report["reconstruction"] + float(kl), abs=0.06)
