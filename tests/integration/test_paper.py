"""The examples in examples/paper, on tiny backbones."""

import gzip
import json
import os
import runpy
import subprocess
import sys

import pytest
import torch
from launching import free_port
from pages import ROOT
from tiny import CORPUS
from transformers import AutoModel

from optimus_hf import LatentSpace

PAPER = ROOT / "examples/paper"
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])


@pytest.fixture
def files(tmp_path):
    (tmp_path / "train.txt").write_text("\n".join(CORPUS[::7]))
    (tmp_path / "test.txt").write_text("\n".join(CORPUS[1::70]))
    return tmp_path / "train.txt", tmp_path / "test.txt"


@pytest.fixture
def experiment(files, backbone, tmp_path, monkeypatch):
    """Runs a script -> its results."""
    monkeypatch.syspath_prepend(PAPER)

    def experiment(script, **flags):
        flags = {
            **dict(zip(("train_file", "test_file"), files, strict=True)),
            **({} if "model" in flags else {"encoder": backbone("bert"), "decoder": backbone("gpt2")}),
            **{"output_dir": tmp_path / "out", "learning_rate": 3e-3, "max_steps": 20, "logging_steps": 2},
            **{"test_sentences": 8, "prior_components": 0, "show_reconstructions": 0, "use_cpu": True, "bf16": False},
            **flags,
        }
        monkeypatch.setattr(sys, "argv", [script, *(f"--{flag}={value}" for flag, value in flags.items())])
        runpy.run_path(str(PAPER / f"run_{script}.py"), run_name="__main__")
        return json.loads((flags["output_dir"] / "results.json").read_text())

    return experiment


def test_a_language_model_learns_and_keeps_its_folder(experiment, capsys):
    results = experiment("language_model", nll_sentences=4, samples=3)
    assert results["figures"]["reconstruction"] < 0.9 * results["curve"][0]["nll"]
    assert [results["settings"][name] for name in ("latent_size", "kl_threshold", "length_weighted_loss")] == [
        32,
        0.05,
        False,
    ]
    assert (results["figures"]["sentences"], results["subset"]["sentences"], results["subset"]["samples"]) == (8, 4, 3)

    assert experiment("language_model", nll_sentences=4, samples=3) == results
    with pytest.raises(SystemExit):
        experiment("language_model", nll_sentences=4, samples=3, kl_threshold=1)
    assert "holds a run with another kl_threshold" in capsys.readouterr().err


def test_with_no_injection_the_decoder_learns_alone(experiment, tmp_path):
    results = experiment("language_model", injection="none")
    assert results["figures"]["reconstruction"] < 0.9 * results["curve"][0]["nll"]
    first, second = LatentSpace.from_pretrained(tmp_path / "out").score(CORPUS[0], 3 * torch.eye(32)[:2])
    assert first.item() == pytest.approx(second.item(), abs=1e-5)


def test_only_the_encoders_top_layers_train_when_asked(experiment, backbone, tmp_path):
    experiment("language_model", encoder_layers=1, max_steps=2, nll_sentences=0)
    before = AutoModel.from_pretrained(backbone("bert")).state_dict()
    encoder = LatentSpace.from_pretrained(tmp_path / "out", device="cpu").model.encoder
    changed = {name for name, weight in encoder.state_dict().items() if not weight.equal(before[name])}
    top = f"encoder.layer.{encoder.config.num_hidden_layers - 1}."
    assert f"{top}output.dense.weight" in changed
    assert all(name.startswith((top, "pooler.")) for name in changed)


def test_latent_editing_ends_in_interpolations_and_analogies(experiment, critic, capsys):
    results = experiment("latent_editing", critic=critic, trials=4)
    assert (results["settings"]["latent_size"], results["settings"]["length_weighted_loss"]) == (768, True)
    assert results["figures"]["reconstruction"] < 0.9 * results["curve"][0]["nll"]
    assert [len(each["path"]) for each in results["interpolations"]] == [7, 7]
    assert results["analogies"][0]["given"][2] + " -> " + results["analogies"][0]["answer"] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"design": "mean"}, "JSON object"),
        ({"test_file": "absent.txt"}, "absent.txt"),
        ({"test_sentences": 0}, "2 or"),
        ({"encoder_layers": 99}, "--encoder_layers"),
    ],
)
def test_bad_input_stops_an_experiment_before_it_writes(experiment, tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit):
        experiment("language_model", **flags)
    assert message in capsys.readouterr().err
    assert not any((tmp_path / "out").glob("*"))


@pytest.mark.slow
def test_the_studies_differ_in_what_they_study(files, backbone, critic, tmp_path):
    flags = "--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--max_steps", "2", "--test_sentences", "4"
    for studies, more in (("injection threshold", ()), ("interpolation", ("--critic", critic, "--trials", "4"))):
        command = [PAPER / "studies.sh", *files, tmp_path / "my studies", *flags, *more]
        subprocess.run(command, env=os.environ | {"PATH": PATH, "STUDIES": studies}, check=True)
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("my studies/*/results.json")]

    def varied(study, setting):
        return sorted(run["settings"][setting] for run in runs if run["study"] == study)

    assert varied("injection", "injection") == ["both", "embedding", "memory"]
    assert varied("threshold", "kl_threshold") == [0.05, 0.05, 0.25, 0.5, 1]
    assert varied("interpolation", "beta_max") == [0, 0.5]


@pytest.mark.slow
def test_the_ptb_script_trains_on_two_processes(files, backbone, tmp_path):
    flags = "--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--max_steps", "2", "--encoder_layers", "1"
    command = [PAPER / "ptb_on_cpu.sh", *files, tmp_path / "my run", *flags, "--test_sentences", "4", "--use_cpu"]
    subprocess.run(command, env=os.environ | {"PATH": PATH, "PORT": str(free_port())}, check=True)
    settings = json.loads((tmp_path / "my run/results.json").read_text())["settings"]
    assert [settings[name] for name in ("world_size", "kl_threshold", "beta_ramp_ratio")] == [2, 0.05, 0.6]


@pytest.mark.slow
def test_the_bert_script_reads_no_held_out_source(backbone, tmp_path):
    (tmp_path / "wiki.txt").write_text("A dog sleeps.\nTwo cats play.\n")
    (prose := tmp_path / "my prose").mkdir()
    for source, text in {"gum": "A girl sings.", "cebab_reviews": "A baker waits."}.items():
        (prose / f"{source}.txt.gz").write_bytes(gzip.compress(f"{text}\n".encode()))
    flags = "--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--max-steps", "2", "--max-length", "32"
    command = [PAPER / "bert_on_cpu.sh", tmp_path / "wiki.txt", prose, tmp_path / "my run", *flags]
    subprocess.run([*command, "--sampled-softmax", "16"], env=os.environ | {"PATH": PATH}, check=True)
    assert (tmp_path / "my run/corpus.txt").read_text() == "A dog sleeps.\nTwo cats play.\nA girl sings.\n"
    config = json.loads((tmp_path / "my run/bert-vae/config.json").read_text())
    assert (config["pooling"], config["latent_size"], config["training_run"]["sentences"]) == ("pooler", 768, 3)


def test_the_bert_script_keeps_a_corpus_that_is_not_its_own(tmp_path):
    (tmp_path / "wiki.txt").write_text("A dog sleeps.\n")
    (tmp_path / "gum.txt.gz").write_bytes(gzip.compress(b"A girl sings.\n"))
    (tmp_path / "corpus.txt").write_text("My own.\n")
    command = [PAPER / "bert_on_cpu.sh", tmp_path / "wiki.txt", tmp_path, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "holds other sentences" in result.stderr
    assert (tmp_path / "corpus.txt").read_text() == "My own.\n"
