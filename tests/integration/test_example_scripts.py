import ast
import json
import runpy
import sys
from pathlib import Path

import pytest
from tiny import CORPUS, SENTENCES

from optimus_hf import LatentSpace, Posterior, Prior

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")

    def run_example(name, **flags):
        flags = {"output_dir": tmp_path / "out", "learning_rate": 3e-3, "max_steps": 40, "use_cpu": True, **flags}
        monkeypatch.setattr(sys, "argv", [name, *(f"--{flag}={value}" for flag, value in flags.items())])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return tmp_path / "out"

    return run_example


@pytest.mark.parametrize("source", ["file", "dataset"])
def test_run_vae(run_example, backbone, tmp_path, source):
    if source == "file":
        (tmp_path / "in.txt").write_text("\n\n".join(CORPUS[::9]))
        data = {"train_file": tmp_path / "in.txt"}
    else:
        (tmp_path / "data").mkdir()
        (tmp_path / "data/train.csv").write_text("\n".join(["premise", *CORPUS[::9]]))
        data = {"dataset_name": tmp_path / "data", "text_column": "premise"}
    out = run_example("run_vae.py", encoder=backbone("bert"), decoder=backbone("gpt2"), logging_steps=5, **data)
    first = json.loads((out / "trainer_state.json").read_text())["log_history"][0]
    assert json.loads((out / "eval_results.json").read_text())["eval_reconstruction"] < 0.8 * first["nll"]
    assert LatentSpace.from_pretrained(out).latent_size == 32


def test_run_stock_trainer(run_example, trained, space, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    out = run_example("run_stock_trainer.py", model=trained, train_file=tmp_path / "in.txt", target_kl=20)
    tuned = LatentSpace.from_pretrained(out)
    before, after = (each.score(SENTENCES, each.encode(SENTENCES)).mean() for each in (space, tuned))
    assert after > before


def test_the_stock_trainer_is_given_no_token(run_example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_example("run_stock_trainer.py", model=tmp_path, train_file="in.txt", target_kl=1, hub_token="hf_secret")
    assert "model.push_to_hub" in capsys.readouterr().err


def test_posterior_means(run_example):
    out = run_example("posterior_means.py", plots=2, points=3, max_steps=4)
    assert {path.name for path in out.iterdir()} == {f"{name}-{n}.png" for name in ("vae", "bn-vae") for n in (2, 4)}
    with pytest.raises(SystemExit):
        run_example("posterior_means.py")


def run_script(monkeypatch, name, *argv):
    monkeypatch.setattr(sys, "argv", [name, *map(str, argv)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_von_mises_fisher(monkeypatch, tmp_path, capsys):
    for interface in (Posterior, Prior):  # the script's classes are forgotten afterwards
        monkeypatch.setattr(interface, "_known", dict(interface._known))
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    run_script(monkeypatch, "von_mises_fisher.py", tmp_path / "in.txt", tmp_path / "out", 4)
    report = ast.literal_eval(capsys.readouterr().out.splitlines()[-4])
    posterior = LatentSpace.from_pretrained(tmp_path / "out").posterior(SENTENCES)
    assert type(posterior).__name__ == "VonMisesFisher"
    assert report["kl"] == pytest.approx(posterior.kl().mean().item(), rel=1e-3)


def test_steer_by_gradient(monkeypatch, trained, tmp_path, capsys):
    rows = [f"{text},{'two' if text.startswith('Two') else 'one'}" for text in CORPUS[::13]]
    (tmp_path / "in.csv").write_text("\n".join(["text,label", *rows]))
    run_script(monkeypatch, "steer_by_gradient.py", tmp_path / "in.csv", "two", CORPUS[0], "--model", trained)
    before, after, chance = capsys.readouterr().out.splitlines()[-1].split("\t")
    assert before.startswith("A ") and after.startswith("Two ") and float(chance) > 0.5
