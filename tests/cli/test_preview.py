import json

import pytest


@pytest.fixture
def table(tmp_path):
    rows = "".join(f"{index},Dog {index} runs.,{index % 2}\n" for index in range(11))
    (tmp_path / "a.csv").write_text(f"id,Sentence,label\n{rows}11,NA,\n")
    return tmp_path / "a.csv"


def test_json_holds_every_row(cli, table):
    status, out, _ = cli("preview", table, "--json")
    expected = [{"text": f"Dog {index} runs.", "label": str(index % 2)} for index in range(11)]
    assert (status, json.loads(out)) == (0, [*expected, {"text": "NA"}])
    assert json.loads(cli("preview", table, "--json", "--limit", 2)[1]) == expected[:2]


def test_the_first_rows_the_columns_and_the_counts_are_shown(cli, table):
    status, out, error = cli("preview", table)
    *rows, counts, labels = out.splitlines()
    assert status == 0 and len(rows) == 10 and rows[0] == f"{table}, line 2: [0] Dog 0 runs."
    assert counts.startswith("12 row(s)") and labels == "2 label(s): '0' (6), '1' (5)."
    assert "the text is in 'Sentence', with the labels in 'label'" in error


@pytest.mark.parametrize("flags", [(), ("--json",), ("--text-column", "none")])
def test_control_characters_do_not_reach_the_terminal(cli, tmp_path, flags):
    (tmp_path / "\x1b[2J.csv").write_text("text,label,\x1b[2J\nA \x1b[2J \x9b dog,\x07,1\n", "utf-8")
    _, out, error = cli("preview", tmp_path, *flags)
    assert "[2J" in out + error and (out + error).replace("\n", "").isprintable()


@pytest.mark.parametrize(("flags", "message"), [(["--limit", 0], "--limit"), (["--text-column", "x"], "'Sentence'")])
def test_bad_input_exits_with_2(cli, table, flags, message):
    status, out, error = cli("preview", table, *flags)
    assert (status, out) == (2, "") and message in error
