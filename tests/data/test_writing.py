import csv
import json
from datetime import date

import datasets
import pandas as pd
import pytest

from optimus_hf.data.loading import ReadOptions, read_rows
from optimus_hf.data.writing import ROW_FORMATS, Layout, write_rows

TABLE = pd.DataFrame(
    {"id": [7, 8], "Sentence": ['"Go," I said; café.', "It rains."], "label": [-1, 1], "score": [0.1 + 0.2, -2.5]}
)


def copied(source, path):
    """Each row, then the first again with another text."""
    rows = read_rows(source, ReadOptions(all_columns=True))
    write_rows(path, Layout(rows), [*((row, None) for row in rows), (rows[0], "New.")])
    return path


@pytest.mark.parametrize("suffix", ROW_FORMATS)
@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.json", "in.parquet", "in.xlsx"])
def test_rows_read_back_with_all_their_columns(tmp_path, name, suffix):
    source = tmp_path / name
    {
        "in.csv": lambda: TABLE.to_csv(source, index=False, sep=";"),
        "in.jsonl": lambda: source.write_text("\n".join(map(json.dumps, TABLE.to_dict("records")))),
        "in.json": lambda: source.write_text(json.dumps(TABLE.to_dict("list"))),
        "in.parquet": lambda: TABLE.to_parquet(source),
        "in.xlsx": lambda: TABLE.to_excel(source, index=False),
    }[name]()
    path, expected = copied(source, tmp_path / f"out{suffix}"), TABLE.iloc[[0, 1, 0]].reset_index(drop=True)
    expected.loc[2, "Sentence"] = "New."
    assert [(row.text, int(row.label)) for row in read_rows(path)] == [
        *zip(expected.Sentence, expected.label, strict=True)
    ]
    separator = "," if suffix == ".csv" else "\t"
    found = pd.read_json(path, lines=True) if suffix == ".jsonl" else pd.read_csv(path, sep=separator)
    pd.testing.assert_frame_equal(found, expected)


def test_datasets_reads_the_labels(tmp_path):
    TABLE.to_parquet(tmp_path / "in.parquet")
    for name, load in (("out.csv", datasets.Dataset.from_csv), ("out.jsonl", datasets.Dataset.from_json)):
        found = load(str(copied(tmp_path / "in.parquet", tmp_path / name)), cache_dir=str(tmp_path))
        assert found.column_names == list(TABLE) and list(found["label"]) == [-1, 1, -1]


def test_json_lines_keep_types_and_the_names_of_classes(tmp_path):
    columns = {"text": ["A b."], "label": [1], "day": [date(2024, 1, 2)], "tags": [["x"]], "gap": [float("nan")]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    dataset.to_parquet(tmp_path / "in.parquet")
    new = copied(tmp_path / "in.parquet", tmp_path / "out.jsonl").read_text().splitlines()[-1]
    assert json.loads(new) == {"text": "New.", "label": "yes", "day": "2024-01-02", "tags": ["x"], "gap": None}


def test_files_with_other_columns_make_one_table(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.txt").write_text("One dog.\n")
    (folder / "b.tsv").write_text("0\tTwo dogs ran.\n1\tThree dogs ran.\n")
    (folder / "c.csv").write_text('sentence,Labels,x,x\nFour dogs.,1,"a\tb",c\n')
    assert copied(folder, tmp_path / "out.tsv").read_text().splitlines() == [
        *("text\tlabel\tx\tx.1", "One dog.\t\t\t", "Two dogs ran.\t0\t\t", "Three dogs ran.\t1\t\t"),
        *("Four dogs.\t1\ta b\tc", "New.\t\t\t"),
    ]
    assert copied(folder / "a.txt", tmp_path / "out.txt").read_text() == "One dog.\nNew.\n"


def test_a_spreadsheet_runs_nothing_and_labels_stay(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("text,label,=A1\n=1+1,+,@SUM(A1)\n007,-1,=B2\n")
    with copied(tmp_path / "in.csv", tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[:3] == [
            ["text", "label", "'=A1"],
            ["'=1+1", "+", "'@SUM(A1)"],
            ["'007", "-1", "'=B2"],
        ]
    assert "5 cell(s) got a '" in caplog.text


def test_a_column_that_is_not_text_is_refused(tmp_path):
    pd.DataFrame({"text": ["A b."], "image": [b"\xff"]}).to_parquet(tmp_path / "in.parquet")
    with pytest.raises(ValueError, match="row 1 has a column that cannot be written"):
        Layout(read_rows(tmp_path / "in.parquet", ReadOptions(all_columns=True)))
