import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import CORPUS, SENTENCES

from optimus_hf import LatentSpace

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


def test_the_everyday_recipe(backbone, cli, tmp_path, monkeypatch):
    files = {
        "snli": ([*CORPUS[:60], "A DOG sleeps !"], ["Valid one."], [CORPUS[60]]),
        "common_voice": ([CORPUS[60], CORPUS[0].lower(), CORPUS[61]], ["A dog sleeps."], ["Test two."]),
        "wikipedia": ([CORPUS[62], "A play - off.", "word " * 17], ["Valid three."], ["Test three."]),
    }
    for name, splits in files.items():
        (tmp_path / name).mkdir()
        for split, lines in zip(("train", "valid", "test"), splits, strict=True):
            (tmp_path / name / f"{split}.txt").write_text("\r\n".join(lines), "utf-8-sig")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["build_corpus.py", *files, "corpus.txt"])
    runpy.run_path(str(EXAMPLES / "everyday_english/build_corpus.py"), run_name="__main__")
    assert Path("corpus.txt").read_text().splitlines() == CORPUS[:60] + CORPUS[61:63]

    tiny = "--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--max-steps", "3", "--max-length", "40"
    script = f'optimus-hf() {{ printf "%s\\n" "$@"; }}; source {EXAMPLES / "everyday_english/train.sh"} "$@"'
    argv = subprocess.check_output(["bash", "-c", script, "-", "corpus.txt", "out", *tiny], text=True).splitlines()
    assert cli(*argv)[0] == 0
    assert LatentSpace.from_pretrained("out").model.config.injection == "memory"

    monkeypatch.setattr(sys, "argv", ["export.py", "out", "small"])
    runpy.run_path(str(EXAMPLES / "everyday_english/export.py"), run_name="__main__")
    assert cli("export", "copy", "--model", "small")[0] == 0
    assert Path("small/delta.safetensors").is_file() and "license: cc-by-sa-4.0" in Path("copy/README.md").read_text()
