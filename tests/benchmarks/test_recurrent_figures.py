"""The recurrent benchmarks' commands, at a tiny size."""

import json
import sys

import pytest
import torch
from running import drawn, report_of, write
from tiny import CORPUS, VERBS

from benchmarks.recurrent import collapse, cvae_speed, probe, runs, tenses, verbs
from benchmarks.redraw.__main__ import draw
from optimus_hf import Seq2SeqCVAE, Seq2SeqCVAEProcessor

TINY = "--max-steps", "2", "--hidden-size", "16", "--embedding-size", "16"


@pytest.fixture
def table(tmp_path, monkeypatch, capsys):
    """Runs a benchmark -> its rows by name, each with its cells by title."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "verbs.txt").write_text("\n".join(map(" ".join, VERBS)))

    def table(module, *argv):
        monkeypatch.setattr(sys, "argv", ["benchmark", *argv])
        module.main()
        titles, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
        return {row[0]: dict(zip(titles, row, strict=True)) for row in rows}

    return table


def test_tenses_averages_its_seeds_and_trains_each_once(table, tmp_path, monkeypatch):
    (tmp_path / "test.txt").write_text("\n".join(f"{row[0]} {row[3]}" for row in (VERBS * 10)[:10]))
    monkeypatch.setattr(tenses, "DRAWS", 1)
    argv = "verbs.txt", "test.txt", "--output-dir", "out", "--modes", "any", "--seeds", "1", "2", *TINY
    rows = table(tenses, *argv)
    saved = json.loads((tmp_path / "out/tenses.json").read_text())
    first, second = (run["conversion_bleu"] for run in saved["rows"]["any"]["seeds"].values())
    assert float(rows["any form to any other"]["BLEU-4, whole table"]) == pytest.approx((first + second) / 2, abs=1e-3)
    assert saved["settings"]["flags"] == list(TINY)
    monkeypatch.setattr(runs, "optimus_hf", lambda argv: 2)
    assert table(tenses, *argv) == rows
    with pytest.raises(SystemExit):
        table(tenses, *argv, "--beta-max", "0.1")


def test_tenses_counts_a_verb_as_unseen_only_if_all_its_forms_are(table, tmp_path, monkeypatch, capsys):
    write(tmp_path / "test.txt", [f"{row[0]} {row[3]}" for row in (VERBS * 10)[:10]])
    new = [[VERBS[0][0] + word for word in row] for row in VERBS[:2]]
    write(tmp_path / "more.txt", [" ".join(row) for row in (VERBS[0], new[0], [*new[1][:3], VERBS[1][3]])])
    monkeypatch.setattr(tenses, "DRAWS", 1)
    argv = "verbs.txt", "test.txt", "--output-dir", "out", "--modes", "any", "--seeds", "1", *TINY
    with pytest.raises(SystemExit):
        table(tenses, *argv, "--unseen", "verbs.txt")
    assert "Every verb of verbs.txt" in capsys.readouterr().err and not (tmp_path / "out").exists()
    rows = table(tenses, *argv, "--unseen", "more.txt")
    saved = json.loads((tmp_path / "out/tenses.json").read_text())["rows"]["any"]
    assert saved["unseen_verbs"] == 1
    assert rows["any form to any other"]["accuracy, unseen verbs"] == f"{saved['unseen_accuracy']:.3f}"


def test_collapse_has_every_row(table, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(CORPUS[::30][:20]))
    rows = table(collapse, "text.txt", "text.txt", "--output-dir", "out", "--samples", "1", *TINY)
    assert list(rows) == list(collapse.ROWS)
    assert (rows["CEAE"]["KL"], rows["language model"]["KL"], rows["language model"]["collapsed"]) == ("–", "0.00", "–")
    assert draw([tmp_path / "out"])[0]["collapse"].count("\n") == len(rows) + 1


def test_the_probe_finds_a_label_that_the_codes_hold(table, tmp_path):
    lines = [f"number {n} is {word} {word}\t{word}" for n in range(30) for word in ("good", "bad")]
    (tmp_path / "text.tsv").write_text("\n".join(["text\tlabel", *lines]))
    rows = table(probe, "text.tsv", "text.tsv", "--output-dir", "out", "--labels", "10", *TINY)
    assert list(rows) == list(probe.MODELS)
    assert all(float(row["10 labels"].split()[0]) > 95 for row in rows.values())


def test_the_reports_loop_computes_the_models_loss():
    processor = Seq2SeqCVAEProcessor.from_words([word for row in VERBS for word in row])
    model = Seq2SeqCVAE.from_processor(processor, beta=0.3, hidden_size=16).train()
    batch = processor(VERBS[0], condition=processor.conditions, return_tensors="pt")
    torch.manual_seed(0)
    expected = model(**batch).loss
    torch.manual_seed(0)
    torch.testing.assert_close(cvae_speed.stepwise_loss(model, batch), expected)


def test_the_speed_command_runs(table, tmp_path):
    (tmp_path / "verbs.txt").write_text("\n".join(map(" ".join, VERBS * 3)))
    rows = table(cvae_speed, "verbs.txt", "--steps", "1", "--turns", "1", "--threads", "1")
    assert len(rows) == 3 and rows["the report's loop and model"]["ratio, one core"] == "1.0×"


def test_verbs_scores_each_model_on_its_table(tmp_path):
    right = write(tmp_path / "right.txt", ["walk walks walking walked"])
    wrong = write(tmp_path / "wrong.txt", ["walk walks walking talked"])
    rows = drawn("verbs", report_of(verbs, "english-tenses", right, "english-verbs", wrong))["verbs"]
    assert rows == [["english-tenses", "right.txt", "1", "100.0%"], ["english-verbs", "wrong.txt", "1", "50.0%"]]
