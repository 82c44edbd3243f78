"""What the scripts print is what `benchmarks.redraw` draws."""

import json
import sys

import pytest
from tiny import CORPUS

from benchmarks import main_job, shipped_model
from benchmarks.redraw.__main__ import draw

TEXT = CORPUS[::32]


@pytest.fixture
def drawn(tmp_path, monkeypatch, capsys, critic, trained):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text("\n".join(TEXT))

    def drawn(module, *argv):
        monkeypatch.setattr(module, "SAMPLES", 60)
        monkeypatch.setattr(sys, "argv", ["benchmark", *argv, "--critic", str(critic), "--model", str(trained)])
        capsys.readouterr()
        module.main()
        printed = capsys.readouterr().out
        (tmp_path / f"{module.__name__.split('.')[-1]}.json").write_text(printed)
        return json.loads(printed), draw([tmp_path])[0]

    return drawn


def test_a_models_figures_are_drawn_and_each_sentence_has_one_length(drawn, monkeypatch):
    monkeypatch.setattr(shipped_model, "PAIRS", 8)
    report, tables = drawn(shipped_model, "text.txt", "--training", "text.txt", "--by-length", "text.txt")
    *groups, whole = report["by_length"].values()
    assert sum(group["sentences"] for group in groups) == whole["sentences"] == len(TEXT)
    assert f"| text.txt | {len(TEXT)} | {whole['bleu']:.1f} |" in tables["shipped"]
    assert set(tables) == {"shipped", "shipped-use", "shipped-lengths"}


@pytest.mark.slow
def test_the_main_job_is_drawn_for_both_priors(drawn):
    report, tables = drawn(main_job, "text.txt", "text.txt", "--output-dir", "model", "--max-steps", "2")
    assert f"| {len(TEXT)} | {report['bleu']:.1f} |" in tables["main-job"]
    assert [line.split(" | ")[0] for line in tables["samples"].splitlines()[2:]] == ["| fitted", "| N(0, I)"]
