import json
import math
import re
import sys

import pytest

from benchmarks.redraw import __main__ as redraw
from benchmarks.redraw import markdown, studies

FIGURES = {"negative_elbo": 40.0, "reconstruction": 31.0, "kl": 9.0, "mutual_information": 5.0, "latent_gain": 8.0}


@pytest.fixture
def command(monkeypatch):
    def command(*argv):
        monkeypatch.setattr(sys, "argv", ["redraw", *map(str, argv)])
        redraw.main()

    return command


def save_run(folder, name, injection, study="threshold"):
    folder.mkdir(parents=True)
    run = {"study": study, "name": name, "settings": {"injection": injection}}
    (folder / "results.json").write_text(json.dumps(run | {"figures": FIGURES | {"collapsed": False}}))


def test_the_docs_show_the_saved_results():
    tables, plots = redraw.draw([redraw.RESULTS])
    page = redraw.PAGE.read_text("utf-8")
    assert redraw.filled(page, tables) == page
    manual = "".join(each.read_text("utf-8") for each in redraw.PAGE.parent.rglob("*.md"))
    assert sorted(re.findall(r"<!-- table: (\S+) -->", manual)) == sorted(tables)
    assert all(table in page for table in tables.values())
    assert all((redraw.IMAGES / f"{name}.png").is_file() and f"(images/{name}.png)" in page for name in plots)


def test_a_users_runs_are_drawn_and_their_names_stay_text(command, tmp_path):
    save_run(tmp_path / "runs/a", "a|<b>$^$", "both")
    save_run(tmp_path / "runs/b", "no latent", "none")
    command(tmp_path / "runs", "--output-dir", tmp_path / "report")
    *_, first, second = (tmp_path / "report/tables.md").read_text("utf-8").splitlines()
    assert "<" not in first
    assert first.split("|")[2:5] == [" 40.00 ", " 31.00 ", " 9.00 "]
    assert second.split("|")[1:5] == [" no latent ", " 31.00 ", " – ", " – "]
    assert (tmp_path / "report/threshold.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit):
        command(tmp_path / "runs", "--output-dir", tmp_path / "report")


@pytest.mark.parametrize(("words", "table"), [(78_669, "ptb"), (70_000, "language-model")])
def test_only_the_whole_ptb_test_file_is_set_beside_the_paper(words, table):
    perplexity = math.exp(40 * 3761 / (words + 3761))
    figures = FIGURES | {"collapsed": True, "sentences": 3761, "elbo_perplexity_per_word": perplexity}
    run = {"study": "", "name": "mine", "settings": {"injection": "both"}, "figures": figures}
    drawn = dict(studies.draw({"results.json": run}))
    assert list(drawn) == [table] and "collapsed" in drawn[table]
    if table == "ptb":
        cells = [line.strip("| ").split(" | ") for line in drawn[table].splitlines()[2:]]
        assert [row[-1] for row in cells] == [f"{perplexity:.1f}", "64.5", "101.6"]


def test_a_figure_that_rounds_to_zero_is_not_negative():
    assert [markdown.number(value, 2) for value in (-0.004, -0.006, None)] == ["0.00", "-0.01", "–"]
    assert markdown.over_trials([-0.0012, 0.0008], "+") == "+0.000 ± 0.001"


def test_a_foreign_file_is_named(command, tmp_path):
    (tmp_path / "labels.json").write_text("[]")
    with pytest.raises(SystemExit, match=r"labels\.json is not as the scripts write it"):
        command(tmp_path, "--output-dir", tmp_path / "report")
    assert not (tmp_path / "report").exists()


def test_the_run_without_a_latent_comes_last_and_namesakes_are_told_apart(tmp_path):
    for folder, name, injection in ("a", "no latent", "none"), ("b", "λ 1", "both"), ("c", "λ 1", "both"):
        save_run(tmp_path / folder, name, injection)
    header, _, first, second, last = redraw.draw([tmp_path])[0]["threshold"].splitlines()
    assert header.startswith("| run | −ELBO | reconstruction |") and last.startswith("| no latent |")
    assert "b/results.json" in first and "c/results.json" in second


def test_runs_are_known_by_their_content(tmp_path, capsys):
    save_run(tmp_path / "paper", "mine", "both", study="ptb")
    (tmp_path / "paper/results.json").rename(tmp_path / "paper/copy.json")
    (tmp_path / "paper/vocab.json").write_text('{"study": 0, "settings": 1, "figures": 2}')
    (tmp_path / "results.json").write_text('{"accuracy": 1}')
    (table,) = redraw.draw([tmp_path])[0].values()
    assert [line.split(" | ")[0] for line in table.splitlines()[2:]] == ["| mine"]
    assert f"Skipped {tmp_path / 'results.json'}" in capsys.readouterr().err


def test_a_study_cannot_take_another_tables_name(tmp_path):
    save_run(tmp_path / "run", "mine", "both", study="speed")
    with pytest.raises(SystemExit, match="would both fill 'speed'"):
        redraw.draw([tmp_path, redraw.RESULTS])


@pytest.mark.parametrize(("name", "study"), [(3, "threshold"), ("no curve or BLEU", "injection")])
def test_a_damaged_run_is_named(tmp_path, name, study):
    save_run(tmp_path / "run", name, "both", study)
    with pytest.raises(SystemExit, match=r"results\.json is not as the scripts write it"):
        redraw.draw([tmp_path])
