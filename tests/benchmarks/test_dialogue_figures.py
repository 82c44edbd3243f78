import json
from importlib import import_module
from pathlib import Path

import pytest
from running import drawn, run, write
from tiny import CORPUS

REPLY = "Two dogs sing."


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks/tasks")
    return lambda name: import_module(f"dialogue_{name}")


def test_the_scripts_from_training_to_their_tables(script, trained, backbone, tmp_path):
    def rows(**fields):
        return [json.dumps({"dialog": n // 2, "context": text, **fields}) for n, text in enumerate(CORPUS[::37][:8])]

    data, model, styled = tmp_path / "data", tmp_path / "model", tmp_path / "styled"
    write(data / "train.jsonl", rows(response="Two dogs sing ."))
    leaked = rows(responses=["A leak."] * 2, in_train=True)
    write(data / "test_multiref.jsonl", rows(responses=[REPLY] * 2, in_train=False) + leaked)
    for split in ("train", "test"):
        write(tmp_path / f"holmes/{split}.txt", ["A pilot will wait."] * 4)
    train, evaluate, holmes = script("train"), script("evaluate"), ("--sherlock", tmp_path / "holmes")
    run(train, data, model, "--model", trained, "--steps", 1, BATCH=4)
    run(train, data, styled, "--model", model, *holmes, "--steps", 1, "--skip-steps", 1, BATCH=4)
    flags = "--contexts", 8, "--replies", 1, "--candidates", 2, "--max-new-tokens", 8, "--embedder", backbone("bert")
    run(evaluate, data, model, tmp_path / "plain.json", *flags, "--replies-file", tmp_path / "written.json")
    run(evaluate, data, styled, tmp_path / "style.json", *flags, *holmes, "--styles", 1)
    run(script("lengths"), data, tmp_path / "written.json", tmp_path / "lengths.json")

    plain, style, lengths = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("plain", "style", "lengths"))
    systems = plain["systems"]
    assert plain["settings"]["unseen_rows"] == 8 and plain["settings"]["training"]["pairs"] == 4
    assert (
        systems["a human reply"]["similarity"]["value"]
        == systems["random training replies"]["similarity"]["value"]
        == 1
    )
    echo = systems["the last turn repeated"]
    assert echo["echo"]["value"] == pytest.approx(echo["words"], abs=0.06)
    assert lengths["f1"]["model"] == systems["model"]["f1"]
    assert style["judge"]["balanced_accuracy"] == 1
    assert [row[0] for row in drawn("dialogue", plain)["dialogue"]] == list(systems)
    assert [row[0] for row in drawn("dialogue_style", style)["style"]] == ["style 1", "style 1, random direction"]
    assert len(drawn("dialogue_lengths", lengths)["dialogue-lengths"]) == 3
