"""The recipes of the included models, from their corpora to their exports, at a tiny size."""

import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from pages import ROOT
from tiny import CORPUS, VERBS

from optimus_hf import LatentSpace


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, *argv):
        path = ROOT / "examples" / name
        if path.suffix == ".sh":  # its commands run in this process
            script = f'optimus-hf() {{ printf "%s\\n" "$@" ""; }}; source "{path}" "$@"'
            for command in subprocess.check_output(["bash", "-c", script, "-", *argv], text=True).split("\n\n")[:-1]:
                status, _, error = cli(*command.splitlines())
                assert status == 0, error
        else:
            monkeypatch.syspath_prepend(path.parent)
            monkeypatch.setattr(sys, "argv", [name, *argv])
            runpy.run_path(str(path), run_name="__main__")

    return run


def write_corpora(**files):
    for name, splits in files.items():
        Path(name).mkdir()
        for split, lines in zip(("train", "valid", "test"), splits, strict=True):
            Path(name, f"{split}.txt").write_text("\r\n".join(lines), "utf-8-sig")
    return list(files)


def test_the_everyday_recipe(run, backbone, cli):
    folders = write_corpora(
        snli=([*CORPUS[:60], "A DOG sleeps !"], ["Valid one."], [CORPUS[60]]),
        common_voice=([CORPUS[60], CORPUS[0].lower(), CORPUS[61]], ["A dog sleeps."], ["Test two."]),
        wikipedia=([CORPUS[62], "A play - off.", "word " * 17], ["Valid three."], ["Test three."]),
    )
    run("everyday_english/build_corpus.py", *folders, "corpus.txt")
    assert Path("corpus.txt").read_text().splitlines() == CORPUS[:60] + CORPUS[61:63]

    tiny = "--max-steps", "3", "--max-length", "40"
    backbones = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    run("everyday_english/train.sh", "corpus.txt", "run", *backbones, *tiny)
    run("everyday_english/export.py", "run", "first")
    run("everyday_english/train_long.sh", "corpus.txt", "first", "second", *tiny)
    run("everyday_english/export.py", "second", "small", "--prior", "corpus.txt")
    config = LatentSpace.from_pretrained("small").model.config
    assert (config.injection, config.beta) == ("memory", 0.01) and config.prior_components

    assert cli("export", "copy", "--model", "small")[0] == 0
    card = Path("copy/README.md").read_text()
    assert Path("small/delta.safetensors").is_file() and "license: cc-by-sa-4.0" in card and card.count("Botha") == 1


def test_the_long_corpus(run):
    long, middling = "A man " + "very " * 10 + "slowly runs.", "Ten words are neither very long nor very short here."
    short = [f"Dog {number} sleeps." for number in range(60)]
    folders = write_corpora(
        snli=([long, middling, *short], ["It is the valid one of all the nine."], ["Test one."]),
        common_voice=([long.replace("man", "cow")], ["Valid two."], ["Test two."]),
        wikipedia=([], ["Valid three."], ["Test three."]),
    )
    extra = "it is the valid one of all the nine .", "the man 's dog , a pug , does n't run .", "a b c d e f g h <unk>"
    Path("extra.txt").write_text("\n".join(extra))
    run("everyday_english/build_long_corpus.py", *folders, "long.txt", "--lower-case", "extra.txt")
    counts = Counter(Path("long.txt").read_text().splitlines())
    assert [counts.pop(text) for text in (long, long.replace("man", "cow"), middling)] == [2, 1, 1]
    numbers = [[word for word in text.split() if word.isdigit()] for text in counts]
    assert {len(found) for found in numbers} <= {0, 1, 2} and sum(map(len, numbers)) >= 59
    assert 12 <= sum(len(found) == 2 for found in numbers) <= 28
    assert not any("valid" in text or "<unk>" in text for text in counts)
    assert any("he man's dog, a pug, doesn't run" in text for text in counts)


def test_the_verb_recipe(run):
    Path("verbs.txt").write_text("\r\n".join(map(" ".join, VERBS)), "utf-8-sig")
    sizes = "--valid", "2", "--test", "3", "--made-up", "50", "--repeats", "0"
    run("tenses/build_tables.py", "verbs.txt", "tables", *sizes)
    train, valid, test = (
        [line.split() for line in Path(f"tables/{name}.txt").read_text().splitlines()]
        for name in ("train", "valid", "test")
    )
    assert (len(valid), len(test)) == (2, 3) and len(train) > len(VERBS)
    assert {word for row in train for word in row}.isdisjoint(word for row in valid + test for word in row)
    assert all(row[1].endswith("s") and row[2].endswith("ing") and row[0][0] == row[3][0] for row in train)
    assert {*map(" ".join, VERBS)} <= {*Path("tables/all.txt").read_text().splitlines()}

    Path("more.txt").write_text("\n".join(["go goes going went", *map(" ".join, VERBS)]))
    run("tenses/build_tables.py", "more.txt", "more", "--valid", "0", "--test", str(len(VERBS)), "--made-up", "0")
    counts = Counter(Path("more/train.txt").read_text().splitlines())
    assert counts["be is being was"] > counts["make makes making made"] > counts["want wants wanting wanted"] > 1
    assert counts["go goes going went"] > counts["be is being was"] and not counts.keys() & map(" ".join, VERBS)

    run("tenses/train.sh", "tables", "run", "--max-steps", "1", "--prior-components", "0")
    run("tenses/export.py", "run/all", "small")
    assert "LemmInflect" in Path("small/README.md").read_text()
    assert sum(path.stat().st_size for path in Path("small").iterdir()) < 3e6
