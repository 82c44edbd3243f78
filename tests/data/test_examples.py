import json

import pandas as pd
import pytest

from optimus_hf.data.loading import ReadOptions, read_rows

PAIRS = [("I walk home.", "I walked home."), ("Well, she sings.", "Well, she sang."), ("We eat", "We ate")]


def read(path, **options):
    return [(row.text, row.pair) for row in read_rows(path, ReadOptions(examples=True, **options))]


WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv": lambda table, path: table.to_csv(path),
    "semicolons.csv": lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-16"),
    "titled.csv": lambda table, path: path.write_text("My pairs\n\n" + table.to_csv(index=False)),
    "bare.csv": lambda table, path: table.to_csv(path, index=False, header=False),
    "bare.txt": lambda table, path: table.to_csv(path, index=False, header=False, sep="\t"),
    "commas.txt": lambda table, path: table.to_csv(path, index=False),
    "a.tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.json": lambda table, path: table.to_json(path, orient="records"),
    "columns.json": lambda table, path: table.to_json(path),
    "split.json": lambda table, path: table.to_json(path, orient="split"),
    "lists.json": lambda table, path: table.to_json(path, orient="values"),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.xlsx": lambda table, path: table.to_excel(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("columns", [["Source", "Target"], ["present", "past"]])
def test_pairs_as_users_save_them(tmp_path, name, columns):
    WRITERS[name](pd.DataFrame(PAIRS, columns=columns), tmp_path / name)
    assert read(tmp_path / name) == PAIRS


def test_names_decide_before_order_and_a_guess_is_announced(tmp_path, caplog):
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join(json.dumps({"after": b, "split": "train", "before": a}) for a, b in PAIRS))
    assert read(path) == PAIRS and not caplog.text
    assert read(path, text_column="after", pair_column="before") == [(b, a) for a, b in PAIRS]
    path.write_text("\n".join(json.dumps({"sad": a, "glad": b}) for a, b in PAIRS))
    assert read(path) == PAIRS and "from the column 'sad', and the targets from 'glad'" in caplog.text


def test_a_half_pair_is_skipped_and_words_are_no_header(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("walk,walked\nsing,\neat,ate\n")
    assert read(tmp_path / "a.csv") == [("walk", "walked"), ("eat", "ate")]
    assert "from 'walk' to 'walked'" in caplog.text and "skipped 1 row(s)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "I walk.\nI walked.\n", "Put a tab between"),
        ("a.csv", "text\nI walk.\n", "--source-column"),
        ("a.csv", "text,label\nI walk.,a\nI ran.,b\n", "--source-column"),
        ("a.tsv", "1\tI walk.\n0\tI ran.\n", "add a header"),
        ("a.csv", "a,b,c\nI walk.,I walked.,I will walk.\n", "the columns are 'a', 'b', 'c'"),
        ("a.csv", "present,past\n", "holds no pairs"),
        ("a.csv", "source,target\n", "holds no pairs"),
        ("a.csv", "source,target\nWell, I walk.,Well, I walked.\n", "line 2 has 4 cells"),
        ("a.json", '["I walk.", "I walked."]', "pairs need"),
    ],
)
def test_what_is_not_pairs_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)
