import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from optimus_hf import LatentSpace
from optimus_hf.data.writing import write_csv

A, B = "A girl sang in the garden.", "Two sailors will sleep on the beach."
NEW = "A girl sang in the beach."  # outside the grammar that the model learned


@pytest.fixture
def run(cli, trained):
    def run(*argv):
        status, out, error = cli(*argv, "--model", trained, "--device", "cpu")
        assert status == 0, error
        return json.loads(out) if "--json" in argv else out.splitlines()

    return run


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_commands_print_what_latent_space_returns(run, space, flags):
    assert run("reconstruct", A, *flags, B) == [A, B]
    assert run("interpolate", A, B, "--steps", 4, "--method", "spherical", *flags) == space.interpolate(
        A, B, 4, "spherical"
    )
    assert run("analogy", A, B, A, *flags) == [B]
    assert run("sample", "-n", 5, "--seed", 3, *flags) == space.sample(5, seed=3)


def test_the_default_path_is_gradual(run, space):
    assert run("interpolate", A, B) == space.interpolate(A, B, method="gradual") != space.interpolate(A, B, 7, "linear")


def test_refinement_flags(run, space):
    plain = space.reconstruct(NEW)
    assert run("reconstruct", NEW, "--refine") == run("reconstruct", NEW, "--refine-steps", 99) == [NEW] != plain
    assert space.decode(run("encode", NEW, "--refine", "--json")) == [NEW]
    assert space.decode(run("encode", NEW, "--json")) == plain
    assert (run("analogy", A, A, NEW), run("analogy", A, A, NEW, "--no-refine")) == ([NEW], plain)
    assert run("interpolate", NEW, B, "--method", "linear", "--refine")[0] == NEW


def test_changed_sentences_are_counted_and_on_a_terminal_marked(cli, trained, space, monkeypatch):
    def reconstruct(*argv):
        return cli("reconstruct", *argv, "--model", trained, "--device", "cpu")[1:]

    (written,) = space.reconstruct(NEW)
    out, error = reconstruct(A, NEW)
    assert out == f"{A}\n{written}\n" and "1 of 2 sentences came back changed" in error
    assert reconstruct(A) == (f"{A}\n", "")

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(LatentSpace, "reconstruct", lambda *_, **__: [A.replace("sang", "ate\x1b")])
    assert reconstruct(A)[0] == "A girl \x1b[4;31mate\\x1b\x1b[0m in the garden.\n"
    assert json.loads(reconstruct(A, "--json")[0]) == [A.replace("sang", "ate\x1b")]
    monkeypatch.setenv("NO_COLOR", "1")
    assert reconstruct(A)[0] == "A girl [ate\\x1b] in the garden.\n"


def test_a_sampling_flag_turns_sampling_on(run, space):
    hot = run("sample", "--seed", 0, "--temperature", 5, "--json")
    assert hot == space.sample(10, seed=0, do_sample=True, temperature=5.0) != space.sample(10, seed=0)


def test_encode(run, space, tmp_path):
    expected = space.encode([A, B]).numpy()
    (tmp_path / "in.csv").write_text(f"id,text\n1,{A}\n2,{B}\n")
    assert run("encode", "--file", tmp_path / "in.csv", "--output", tmp_path / "new/z.npy") == []
    for found in (np.load(tmp_path / "new/z.npy"), run("encode", A, B, "--json"), np.loadtxt(run("encode", A, B))):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.shape(run("encode", A, "--json")) == (1, 32)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_results_are_saved_as_csv(run, space, tmp_path):
    output = tmp_path / "new/out.csv"
    assert run("reconstruct", A, "=1+1", "--output", output) == []
    header, first, second = table(output)
    assert (header, first, second[0]) == (["text", "reconstruction"], [A, A], "'=1+1")
    run("sample", "-n", 2, "--seed", 3, "--output", output, "--overwrite")
    assert table(output) == [["text"], *([text] for text in space.sample(2, seed=3))]


def test_no_cell_of_a_csv_file_is_a_formula(tmp_path):
    formulas, texts = (
        ["=A1", "+1", "-1", "@A1", "\tA", "\rA", " =A1", "007", "1e5", "1/2"],
        ["2 dogs", 'a "b", c;=d\ne', "café - 1"],
    )
    write_csv(tmp_path / "a.csv", {"text": formulas + texts})
    assert [cell for [cell] in table(tmp_path / "a.csv")[1:]] == ["'" + cell for cell in formulas] + texts
    assert (tmp_path / "a.csv").read_bytes().startswith(b'\xef\xbb\xbf"text"')


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["encode"], "either sentences or --file"),
        (["encode", A, "--file", "in.txt"], "either sentences or --file"),
        (["encode", "in.txt"], "write --file before it"),
        (["encode", "--file", "missing.txt"], "no file missing.txt"),
        (["encode", "--file", "in.txt"], "the first on line 3"),
        (["encode", A, "--output", "kept.npy"], "--overwrite"),
        (["encode", A, "--output", "z.csv"], "must end in .npy"),
        (["encode", A, "--output", "in.txt/z.npy"], "Nothing can be written"),
        (["encode", "-"], "write --file before it"),
        (["reconstruct", A, "--output", "kept.npy"], "must end in .csv"),
        (["interpolate", A, B, "--output", "kept.csv"], "--overwrite"),
        (["reconstruct", A, " "], "Sentence 2 of 2 is empty"),
        (["reconstruct", "dog " * 99], "too long"),
        (["reconstruct", A, "--max-new-tokens", 999], "max_new_tokens"),
        (["reconstruct", A, "--batch-size", 0], "batch_size"),
        (["interpolate", A, B, "--steps", 1], "--steps"),
        (["interpolate", A, B, "--method", "cubic"], "linear"),
        (["reconstruct", A, "--refine-steps", 0], "--refine-steps"),
        (["encode", A, "--refine-steps", 5, "--no-refine"], "Leave one of them out"),
        (["sample", "-n", 10**12], "-n must be"),
        (["sample", "--temperature", 0], "--temperature must be above 0"),
        (["sample", "--top-p", 2], "--top-p"),
        (["sample", "--seed", -1], "seed"),
        (["sample", "--model", "."], "no config.json"),
        (["sample", "--model", "in.txt"], "is a file"),
    ],
)
def test_bad_input_exits_with_2(cli, trained, tmp_path, monkeypatch, argv, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text(f"{A}\n\n{'dog ' * 99}\n")
    (tmp_path / "kept.npy").write_text("kept")
    (tmp_path / "kept.csv").write_text("kept")
    status, out, error = cli(argv[0], "--model", trained, *argv[1:])
    assert (status, out) == (2, "") and message in error
    assert (tmp_path / "kept.npy").read_text() == "kept"


def test_a_real_process_prints_results_and_no_warnings(trained):
    command = [sys.executable, "-m", "optimus_hf", "reconstruct", A, B, "--model", trained]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{A}\n{B}\n", "")
