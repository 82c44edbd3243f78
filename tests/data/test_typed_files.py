"""Parquet and xlsx, whose cells have types."""

import gzip
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from optimus_hf.data.loading import ReadOptions, read_rows

TEXTS, LABELS = ["A dog\nruns. ", "NA", None, "007"], ["null", "1e5", "x", "0"]
ROWS = [("A dog runs.", "null"), ("NA", "1e5"), ("007", "0")]


def pairs(path, **options):
    return [(row.text, row.label) for row in read_rows(path, ReadOptions(**options))]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def test_parquet(tmp_path, caplog):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": range(4), "Sentence": TEXTS, "label": LABELS}), path, row_group_size=2)
    assert pairs(path) == ROWS and read_rows(path)[-1].place == f"{path}, row 4"
    assert "skipped 1 row(s) with no text, the first on row 3" in caplog.text
    (tmp_path / "b.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert pairs(tmp_path / "b.gz") == ROWS


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, None], ["1", None]),
        ([1.0, float("nan")], ["1", None]),
        ([True, False], ["true", "false"]),
        ([date(2024, 1, 2), None], ["2024-01-02", None]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
    ],
)
def test_typed_labels_become_text(tmp_path, values, labels):
    pq.write_table(pa.table({"text": [b"A dog", b"A cat"], "label": values}), tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet") == list(zip(["A dog", "A cat"], labels, strict=True))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": ["x"], "b": ["y"]}, "'a', 'b'.*--text-column"),
        ({"text": [["x"]]}, "row 1 the text is a list"),
        ({"text": [b"\xff"]}, "row 1 holds bytes"),
        ({"text": ["x", "x" * 1_100_000]}, "row 2 .*1 MB"),
        ({"text": ["x" * 3_000_000]}, "a row .*1 MB"),
        ({"text": [f"{index}{'x' * 900_000}" for index in range(9)]}, "unpacks to over"),
    ],
)
def test_bad_parquet_is_refused(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(ValueError, match=message):
        read_rows(tmp_path / "a.parquet")


def test_xlsx(tmp_path):
    rows = [
        ["My corpus"],
        [],
        [None, "Label", "Text", "note"],
        *([None, *row] for row in zip(LABELS, TEXTS, strict=True)),
    ]
    workbook(data=rows, empty=[]).save(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx") == ROWS and read_rows(tmp_path / "a.xlsx")[0].place.endswith("a.xlsx, row 4")


def test_numbers_and_dates_in_a_sheet(tmp_path):
    book = workbook(data=[["text", "label"], [7, 1.0], [date(2024, 1, 2), 0.1 + 0.2]])
    book["data"]["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx") == [("007", "1"), ("2024-01-02", "0.3")]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#NAME?", "#VALUE!", "#NUM!", "#NULL!"])
def test_an_error_cell_is_skipped_and_counted(tmp_path, caplog, error):
    book = workbook(data=[["text", "label"], ["A dog", "a"], [error, "b"], ["A cat", error], [error, "c"]])
    book["data"]["A5"].data_type = "s"  # typed as text
    book.save(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx") == [("A dog", "a"), ("A cat", None), (error, "c")]
    assert "skipped 1 row(s) with no text, the first on row 3" in caplog.text
    assert "1 row(s) have no label, the first on row 4" in caplog.text


def test_a_title_may_fill_as_many_cells_as_the_header(tmp_path):
    workbook(data=[["My corpus", "May 2024"], ["id", "TEXT"], [1, "A dog"]]).save(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx") == [("A dog", None)]


def test_the_sheets_that_are_read_are_named(tmp_path, caplog):
    book = workbook(
        notes=[["Made in May."]], one=[["text"], ["A dog"]], old=[["text"], ["A pig"]], two=[["text"], ["A cat"]]
    )
    book["old"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    rows = read_rows(tmp_path / "a.xlsx")
    assert [row.text for row in rows] == ["A dog", "A cat"] and rows[1].place.endswith("sheet 'two', row 2")
    assert "sheet(s) 'one', 'two'" in caplog.text and "column: 'notes', 'old'" in caplog.text
    with pytest.raises(ValueError, match=r"'one' has 'text'.*--text-column"):
        pairs(tmp_path / "a.xlsx", text_column="review")


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path):
    workbook(data=[[f"{index}{'x' * 30_000}"] for index in range(300)]).save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="unpacks to over"):
        read_rows(tmp_path / "a.xlsx")
