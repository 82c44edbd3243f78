"""`edit`, `vary` and `embed`, and long files."""

import gc
import io
import json
import logging
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from optimus_hf import LatentSpace
from optimus_hf.cli import vary, vectors

A, B = "A girl sang in the garden.", "Two sailors will sleep on the beach."
LONG = "dog " * 99


@pytest.fixture
def run(cli, space, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LatentSpace, "from_pretrained", lambda *_, **__: LatentSpace(space.model, space.processor, 2))

    def run(*argv, status=0):
        found, out, error = cli(*argv)
        assert found == status, error
        return json.loads(out) if "--json" in argv else out.splitlines(), error

    return run


@pytest.fixture
def numbered(monkeypatch):
    """Variations that can be foreseen. B has none."""

    def numbered(self, texts, n, **options):
        return [[f"{text} {index}" for index in range(n * (text != B))] for text in texts]

    monkeypatch.setattr(LatentSpace, "vary", numbered)


def test_embed(run, space):
    assert run("embed", A, B, "--output", "z.npy")[0] == []
    for found in (np.load("z.npy"), run("embed", A, B, "--json")[0], np.loadtxt(run("embed", A, B)[0])):
        np.testing.assert_allclose(found, space.embed([A, B]), atol=1e-6)


def test_edit_learns_from_examples(run, space):
    Path("pairs.csv").write_text(f"target,source\n{B},{A}\n")
    assert run("edit", A, "--examples", "pairs.csv") == ([B], "")
    assert run("edit", B, "--examples", "pairs.csv", "--source-column=target", "--target-column=source")[0] == [A]
    out, error = run("edit", A, B, "--examples", "pairs.csv", "--strength", 0, "--json")
    assert out == [A, B] and "2 of 2 sentences did not change" in error
    run("edit", A, "--examples", "pairs.csv", "--output", "out.csv")
    assert Path("out.csv").read_text("utf-8-sig").splitlines() == ['"text","edited"', f'"{A}","{B}"']


def test_edit_by_name_marks_and_counts_by_sentence(run, monkeypatch):
    monkeypatch.setattr(LatentSpace, "directions", ["past", "present"])
    monkeypatch.setattr(LatentSpace, "edit", lambda _, texts, name, *__, **___: [texts[0].replace("sang", name)])
    assert "one of past, present; got 'pats'" in run("edit", A, "--direction", "pats", status=2)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    out, error = run("edit", f"{A} {B}", "--direction", "past")
    assert out == [f"A girl [past] in the garden. {B}"] and "1 of 2 sentences did not change" in error


def test_vary_prints_what_latent_space_returns(run, space):
    assert run("vary", A, B, "-n", 2, "--seed", 1, "--json")[0] == space.vary([A, B], 2, seed=1)
    assert run("vary", A, "-n", 2, "--seed", 1, "--strength", 0.9)[0] == space.vary(A, 2, seed=1, strength=0.9)


def test_vary_keeps_each_texts_variations_apart(run, numbered):
    assert run("vary", A, B, A, "-n", 1)[0] == [f"{A} 0", "", "", f"{A} 0"]


@pytest.mark.parametrize("chunk", [2, 1024])
def test_vary_adds_rows_to_a_labelled_file(run, numbered, monkeypatch, chunk):
    monkeypatch.setattr(vary, "CHUNK", chunk)
    rows = [{"id": index, "text": text, "label": -index} for index, text in enumerate([A, B, "A boy ran."])]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(map(json.dumps, rows)).encode())))
    out, error = run("vary", "--file", "-", "-n", 2, "--output", "out.jsonl", "--json")
    new = [row | {"text": f"{row['text']} {index}"} for row in rows[::2] for index in range(2)]
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == rows + new
    assert list(map(len, out)) == [2, 0, 2] and "3 row(s) and 4 new one(s), of the 6 asked for" in error


def test_a_paragraph_may_be_long_if_its_sentences_fit(run):
    text = " ".join([A, B] * 8)
    Path("in.txt").write_text(text)
    Path("pairs.tsv").write_text(f"source\ttarget\n{A}\t{B}\n")
    for out, error in (run("reconstruct", "--file", "in.txt"), run("reconstruct", text)):
        assert out == [text] and "changed" not in error and "optimus-hf split" not in error
    assert run("reconstruct", f"{A}\n\n{B}", "--json") == ([f"{A}\n\n{B}"], "")
    assert run("edit", "--file", "in.txt", "--examples", "pairs.tsv", "--strength", 0)[0] == [text]
    assert len(run("vary", "--file", "in.txt", "-n", 1, "--json")[0]) == 1
    assert "too long" in run("embed", "--file", "in.txt", status=2)[1]


def test_chunks_give_the_same_vectors_and_each_notice_once(run, space, monkeypatch):
    texts, encode = [A, B, B, A, B], LatentSpace.encode
    expected = space.encode(texts)

    def noisy(self, chunk, **options):
        logging.getLogger("optimus_hf.space").warning(f"1 of {len(chunk)} sentences is odd.")
        return encode(self, chunk, **options)

    monkeypatch.setattr(LatentSpace, "encode", noisy)
    monkeypatch.setattr(vectors, "CHUNK", 2)
    Path("in.txt").write_text("\n".join(texts))
    out, error = run("encode", "--file", "in.txt", "--output", "z.npy", "--json")
    np.testing.assert_allclose([out, np.load("z.npy")], [expected] * 2, atol=1e-5)
    assert error.count("is odd") == 1 and "In rows 1 to 2: 1 of 2" in error and "2 more notice(s)" in error


def test_chunks_show_one_bar_and_tell_notices_apart(run, monkeypatch):
    monkeypatch.setattr(vectors, "CHUNK", 4)
    Path("in.txt").write_text("\n".join([A, B, A, "Sang girl the.", A, B, A, "A 犬 sang."]), "utf-8")
    error = run("encode", "--file", "in.txt", "--refine-steps", 1)[1]
    assert "8/8" in error and " sentences/s" not in error and "Refining" not in error
    assert error.count("still come back changed") == 1 and "In rows 1 to 4: " in error
    assert "In rows 5 to 8: The encoder cannot read '犬'" in error and "1 more notice(s)" in error


@pytest.mark.parametrize("output", [(), ("--output", "out.txt")])
@pytest.mark.parametrize("chunk", [2, 1024])
def test_vary_counts_the_missing_variations_of_the_whole_file(run, monkeypatch, chunk, output):
    def some(run, judge, inputs, *_):
        return [[f"{text} 0"] * (text != B) for text in inputs.texts]

    monkeypatch.setattr("optimus_hf.space.facade.variations", some)
    monkeypatch.setattr(vary, "CHUNK", chunk)
    Path("in.txt").write_text("\n".join([A, B, B, A, B]))
    error = run("vary", "--file", "in.txt", "-n", 1, *output)[1]
    assert error.count("variations were found") == 1 and "For 3 of 5 texts, fewer than 1 " in error
    assert "more notice(s)" not in error


def test_a_seeded_row_does_not_depend_on_its_chunk(run, space, monkeypatch):
    monkeypatch.setattr(vary, "CHUNK", 2)
    Path("in.txt").write_text("\n".join(texts := [A, B, "A boy ran."]))
    found = run(
        "vary", "--file", "in.txt", "-n", 2, "--seed", 1, "--strength", 0.7, "--top-k", 5, "--no-refine", "--json"
    )
    assert found[0] == space.vary(texts, 2, seed=1, strength=0.7, top_k=5, refine=False)


@pytest.mark.parametrize("output", [(), ("--output", "z.npy", "--overwrite")])
def test_a_failure_in_a_late_chunk_leaves_nothing(run, monkeypatch, output):
    def failing(self, texts, **options):
        if B in texts:
            raise ValueError("late")
        return torch.zeros(len(texts), 4)

    monkeypatch.setattr(LatentSpace, "embed", failing)
    monkeypatch.setattr(vectors, "CHUNK", 2)
    Path("in.txt").write_text("\n".join([A, A, B]))
    Path("z.npy").write_text("kept")
    assert run("embed", "--file", "in.txt", *output, status=2)[0] == []
    assert Path("z.npy").read_text() == "kept" and len(list(Path().iterdir())) == 2


@pytest.mark.slow
@pytest.mark.parametrize("argv", [("encode", "--output", "z.npy"), ("vary", "--output", "out.csv", "-n", 2)])
def test_memory_does_not_grow_with_the_file(run, numbered, monkeypatch, argv):
    monkeypatch.setattr(LatentSpace, "encode", lambda _, texts, **__: torch.from_numpy(np.ones((len(texts), 64), "f")))
    monkeypatch.setattr("optimus_hf.data.lines._BLOCK", 1 << 14)
    peaks = []
    for count in (1, 3000, 30_000):
        Path("in.csv").write_text("text,label\n" + f"{A},1\n" * count)
        gc.collect()
        tracemalloc.start()
        run(*argv, "--file", "in.csv", "--overwrite")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.15 * peaks[1]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["edit", A], "either --direction"),
        (["edit", A, "--direction", "past", "--examples", "same.csv"], "either --direction"),
        (["edit", A, "--direction", "past"], "no saved directions"),
        (["edit", A, "--direction", "past", "--source-column", "a"], "apply to --examples"),
        (["edit", A, "--direction", "past", "--strength", "nan"], "--strength"),
        (["edit", A, "--examples", "same.csv"], "every target equals its source"),
        (["edit", A, "--examples", "long.csv"], "the first on line 2"),
        (["edit", "--file", "-", "--examples", "-"], "only once"),
        (["vary", A, "-n", 0], "-n must be"),
        (["vary", A, "--strength", 2], "--strength"),
        (["vary", A, "--output", "out.xlsx"], ".csv or .tsv or .jsonl or .txt"),
        (["vary", "--file", "in.txt", "--output", "in.txt"], "--overwrite"),
        (["vary", "--file", "in.txt", "--output", "out.csv"], "1 sentence(s) too long"),
        (["embed", "--file", "in.txt", "--output", "z.npy"], "the first on line 2,001"),
    ],
)
def test_bad_input_is_refused_before_any_work(run, monkeypatch, argv, message):
    for method in ("edit", "vary", "embed", "direction"):
        monkeypatch.setattr(LatentSpace, method, lambda *_, **__: pytest.fail("The work began."))
    Path("in.txt").write_text("A dog.\n" * 2000 + f"{A} The {LONG}")
    Path("same.csv").write_text(f"source,target\n{A},{A}\n")
    Path("long.csv").write_text(f"source,target\n{A},{LONG}\n")
    out, error = run(*argv, status=2)
    assert out == [] and message in error and len(list(Path().iterdir())) == 3
