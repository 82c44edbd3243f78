"""The scripts of examples/general_english, on the built-in grammar."""

import gzip
import json
import random
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import torch
from pages import ROOT
from running import command, run, write
from safetensors.torch import load_file
from tiny import CORPUS
from transformers import AutoModel

from optimus_hf import LatentSpace
from optimus_hf.data.grammar import NUMBERS, TENSES, all_factors

RECIPE = ROOT / "examples/general_english"
WRITTEN = {
    "sentiment_all.txt": ["The food was {good/fine|bad}."],
    "rewordings_all.txt": ["We {bought|purchased} a {big|large} box."],
    "synonyms.txt": ["NOUN dog: hound"],
    "phrasebook.txt": ["garden: kitchen 9|barn 5"],
}


@pytest.fixture
def script(monkeypatch, tmp_path):
    """name -> module. Other recipes have modules of the same names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(RECIPE)
    names = [path.stem for path in RECIPE.glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield import_module
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def little_written(script, monkeypatch, tmp_path):
    for name, lines in WRITTEN.items():
        write(tmp_path / "written" / name, lines)
    monkeypatch.setattr(script("written"), "FOLDER", tmp_path / "written")


def write_prose(**sources):
    Path("broad").mkdir()
    for name, lines in sources.items():
        Path(f"broad/{name}.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))


def test_the_corpus_has_the_head_of_each_source_and_none_that_is_set_aside(script):
    from benchmarks.faithful.prose import SET_ASIDE

    allowed = script("corpora").SOURCES
    write_prose(**{name: [f"{name} {number}" for number in range(3)] for name in (*allowed, *SET_ASIDE)})
    run(script("build_corpus"), write(Path("long.txt"), CORPUS[:9]), "broad", "mixed.txt", EVERYDAY=5, EACH_SOURCE=2)
    lines = Path("mixed.txt").read_text().splitlines()
    assert len(set(lines[:5]) & set(CORPUS[:9])) == 5 and not set(allowed) & set(SET_ASIDE)
    assert lines[5:] == [f"{name} {number}" for name in allowed for number in range(2)]


def test_every_written_line_can_be_read(script):
    written, chance = script("written"), random.Random(0)
    filled = [written.opposites(template, chance) for template in written.templates("sentiment")]
    filled += [written.rewording(template, chance) for template in written.templates("rewordings")]
    assert len(filled) > 16_000 and not [forms for forms in filled if set("".join(forms)) & set("{|}")]
    assert all(0 < share < 1 for others in written.phrasebook().values() for share in others.values())
    assert {part for part, _ in written.synonyms()} <= {"ANY", "ADJ", "ADV", "NOUN", "VERB"}


def row_of(factors):
    """The edits that the grammar lacks change its place."""
    row = {"text": factors.text} | {tense: replace(factors, tense=tense).text for tense in TENSES}
    row |= {number: replace(factors, number=number).text for number in NUMBERS}
    row |= dict.fromkeys(("positive", "affirmation", "statement"), factors.text)
    places = {"negative": "in the garden", "negation": "in the kitchen", "question": "by the river"}
    return row | {name: replace(factors, place=place).text for name, place in places.items()}


def test_the_parts_are_trained_and_joined(script, little_written, shipped, backbone):
    rows = [row_of(factors) for factors in all_factors()[::61]]
    write(Path("pairs.jsonl"), map(json.dumps, rows))
    write(Path("corpus.txt"), CORPUS[::61])
    run(script("start"), "start")
    shell = f'optimus-hf() {{ printf "%s\\n" "$@"; }}; source "{RECIPE}/train.sh" "$@"'
    argv = "corpus.txt", "start", "vae", "--resume", "--max-steps", "2", "--max-length", "40"
    command(*subprocess.check_output(["bash", "-c", shell, "-", *argv], text=True).splitlines())
    run(script("train_editor"), "corpus.txt", "vae", "editor", "--steps", 2, WORDING_TOKENS=24)
    run(script("train_rewriter"), "pairs.jsonl", "rewriter", "--epochs", 1, DECODER=backbone("gpt2"))
    parts = "vae", "editor", "rewriter", "pairs.jsonl", "corpus.txt", "joined"
    run(script("export"), *parts, PRIOR_SENTENCES=60)

    vae, editor, joined = (LatentSpace.from_pretrained(name, device="cpu") for name in ("vae", "editor", "joined"))
    model, texts = joined.model, CORPUS[:3]
    assert (model.config.regularizers, model.config.beta) == (["blur"], 0.003) and model.config.prior_components
    torch.testing.assert_close(editor.posterior(texts).learned.mean, vae.encode(texts))  # only the editor trained
    rewriter = {name.removeprefix("rewriter."): each for name, each in load_file("rewriter/model.safetensors").items()}
    embedder = AutoModel.from_pretrained(backbone("bert"), add_pooling_layer=False).state_dict()
    for part, weights in {
        "editor": editor.model.editor.state_dict(),
        "rewriter": rewriter,
        "embedder": embedder,
    }.items():
        saved = getattr(model, part).state_dict()
        torch.testing.assert_close({name: saved[name] for name in weights}, dict(weights), atol=0.005, rtol=0.05)
    assert json.loads(bytes(model.rewriter.phrasebook.tolist())) == {"garden": {"kitchen": 0.9, "barn": 0.5}}
    past = vae.direction([row["present"] for row in rows], [row["past"] for row in rows])
    assert torch.cosine_similarity(model.directions[joined.directions.index("past")], past, 0) > 0.99
    assert joined.reconstruct("Send $5 to Zoë.") == ["Send $5 to Zoë."]
    assert "auto_map" not in Path("joined/config.json").read_text() and not list(Path("joined").glob("*.py"))
    with pytest.raises(SystemExit, match="2"):
        run(script("export"), *parts)


@pytest.mark.slow
def test_the_pairs(script, little_written):
    for name in ("spacy", "en_core_web_sm", "lemminflect"):
        pytest.importorskip(name)
    real = ["The dog likes the garden.", "The girl wanted a book.", "Some girls like dogs.", "They want what I liked."]
    write_prose(**dict.fromkeys(script("corpora").SOURCES, real))
    sizes = {"EACH_SOURCE": 2, "EVERYDAY": 4, "DRILLS": {"VERB": 30, "NOUN": 30}}
    run(script("build_pairs"), write(Path("corpus.txt"), real), "broad", "pairs.jsonl", **sizes)
    rows = [json.loads(line) for line in Path("pairs.jsonl").read_text().splitlines()]
    assert {name for row in rows for name in row} == {"text", *script("train_rewriter").KINDS}
    for text, edits in {
        "The dog likes the garden.": {
            "past": "The dog liked the garden.",
            "future": "The dog will like the garden.",
            "negation": "The dog does not like the garden.",
            "question": "Does the dog like the garden?",
            "plural": "The dogs like the garden.",
            "synonyms": "The hound likes the garden.",
        },
        "The dog wants the garden.": {"past": "The dog wanted the garden."},  # a drill
        "The food was bad.": {"positive": "The food was good."},
    }.items():
        assert any(row["text"] == text and edits.items() <= row.items() for row in rows), text
