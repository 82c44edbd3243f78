import json
import os
import re
import subprocess
import sys

import pytest
from matplotlib.image import imread
from tiny import CORPUS

from optimus_hf import evaluate_vae

TEXTS = CORPUS[::150]


@pytest.fixture
def run(cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.tsv").write_text("\n".join(["text\tlabel", *(f"{text}\t{text[0]}" for text in TEXTS)]))
    (tmp_path / "long.txt").write_text(f"A dog\n{'dog ' * 99}\n")
    return lambda *argv: cli(*argv, "--model", trained, "--device", "cpu")


def test_json_is_what_python_returns_and_needs_no_network_or_cache(run, trained, space, tmp_path):
    command = [sys.executable, "-m", "optimus_hf", "evaluate", "in.tsv", "--model", trained, "--samples", "2", "--json"]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "in.tsv" / "unwritable")}
    report = json.loads(subprocess.run(command, env=offline, check=True, stdout=subprocess.PIPE).stdout)
    expected = evaluate_vae(space.model, space.processor, TEXTS, samples=2)
    assert report.pop("bleu_signature") == expected.pop("bleu_signature")
    assert report == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_every_figure_is_printed_with_its_error_and_meaning(run, backbone):
    flags = "--probes", "--prior-samples", 20, "--train-file", "in.tsv", "--critic", backbone("gpt2")
    report = json.loads(run("evaluate", "in.tsv", *flags, "--json")[1])
    status, out, _ = run("evaluate", "in.tsv", *flags)
    lines = {line.split()[0]: line for line in out.splitlines() if line}
    in_the_meanings = r"samples|prior|critic|trials|\w+_size|.*_(stderr|signature|ceiling)|mutual.*_sentences"
    assert status == 0 and {key for key in report if not re.fullmatch(in_the_meanings, key)} <= lines.keys()
    estimated = [key.removesuffix("_stderr") for key in report if key.endswith("_stderr")]
    assert [lines[key] for key in estimated if "+/-" not in lines[key]] == []
    assert f"{report['kl']:.2f} +/- {report['kl_stderr']:.2f}" in lines["kl"] and "nats/sentence" in lines["kl"]
    assert "importance-weighted" in lines["nll"] and "nll in training logs" in lines["reconstruction"]
    assert "ceiling is ln 26 = 3.26" in lines["mutual_information"]


def test_long_sentences_are_left_out_only_on_request(run):
    status, out, error = run("evaluate", "long.txt", "--drop-long", "--json")
    assert (status, json.loads(out)["sentences"]) == (0, 1) and "left out" in error


def test_sample_takes_a_prior(run, space):
    out = run("sample", "--seed", 0, "--prior", "standard", "--json")[1]
    assert json.loads(out) == space.sample(10, seed=0, prior="standard") != space.sample(10, seed=0)


def test_plots(run, trained):
    for picture, source in (("training", trained), ("kl", "in.tsv"), ("map", "in.tsv")):
        assert run("plot", picture, source)[:2] == (0, f"Saved {picture}.png.\n")
        assert imread(f"{picture}.png").std() > 0.02
    status, _, error = run("plot", "map", "in.tsv")
    assert status == 2 and "--overwrite" in error
    assert "Plotting 5 of 26" in run("plot", "map", "in.tsv", "--overwrite", "--max-sentences", 5)[2]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["evaluate", "long.txt"], "--drop-long"),
        (["evaluate", "missing.txt"], "no file"),
        (["evaluate", "in.tsv", "--samples", 0], "--samples"),
        (["evaluate", "in.tsv", "--prior-samples", 100], "--train-file"),
        (["evaluate", "in.tsv", "--prior", "standard"], "--prior-samples"),
        (["evaluate", "in.tsv", "--probes", "--critic", "/no/such/model"], "no folder"),
        (["evaluate", "in.tsv", "--critic", "gpt2"], "--probes"),
        (["plot", "training", "."], "trainer_state.json"),
        (["plot", "training", "in.tsv"], "no training logs"),
        (["plot", "map", "in.tsv", "--output", "map.bmp"], ".png"),
        (["plot", "map", "long.txt", "--drop-long"], "3 to 20,000"),
    ],
)
def test_bad_input_exits_with_2(run, argv, message):
    status, out, error = run(*argv)
    assert (status, out) == (2, "") and message in error


def test_labels_in_another_script_get_one_note_and_are_readable_in_svg(run, tmp_path):
    (tmp_path / "zh.tsv").write_text("\n".join(["text\tlabel", *(f"{text}\t正面" for text in TEXTS)]), "utf-8")
    assert run("plot", "map", "zh.tsv")[2].count(".svg") == 1
    assert "font" not in run("plot", "map", "zh.tsv", "--output", "map.svg")[2]
    assert ">正面<" in (tmp_path / "map.svg").read_text("utf-8")
