"""Files larger than a block, and the limits."""

import gzip
import tracemalloc
from itertools import islice

import pytest

from optimus_hf.data import delimited, json_files, lines
from optimus_hf.data.loading import ReadOptions, read_rows, stream_source

LONG = "A dog runs. " * 100_000  # 1.2 MB


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 64)


def texts(path, content):
    path.write_bytes(content)
    return [row.text for row in read_rows(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(6))
def test_a_block_may_end_inside_a_character_or_a_line_end(tmp_path, small_blocks, encoding, shift):
    expected = ["a" * (shift + 1), *["😀犬😀é😀"] * 30]
    (tmp_path / "a.txt").write_bytes("\r\n".join(expected).encode(encoding))
    assert [(row.line, row.text) for row in read_rows(tmp_path / "a.txt")] == list(enumerate(expected, 1))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, small_blocks, encoding):
    assert texts(tmp_path / "a.txt", ("A dog\n" * 50 + "A café\n").encode(encoding))[-1] == "A café"


@pytest.mark.parametrize(("first", "later"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_later_change_of_encoding_is_named_by_its_line(tmp_path, small_blocks, first, later):
    with pytest.raises(ValueError, match=r"line 52 .*--encoding"):
        texts(tmp_path / "a.txt", "A café\n".encode(first) + b"A dog\r\n" * 50 + "A café\n".encode(later))


def test_the_quoting_of_a_long_tsv(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(delimited, "MAX_RECORD", 50)
    quoted = b"text\tlabel\n" + b'"A ""big""\ndog"\t1\n' * 20
    assert texts(tmp_path / "a.tsv", quoted) == ['A "big" dog'] * 20
    assert "kept as text" not in caplog.text
    assert texts(tmp_path / "a.tsv", quoted + b"A dog\t1\n" * 20 + b'"A cat\t0\n')[-2:] == ["A dog", '"A cat']
    assert "kept as text" in caplog.text


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("a.txt", "", "{}"), ("a.csv", "text\n", "{}"), ("a.tsv", "text\n", "{}"), ("a.jsonl", "", '{{"text": "{}"}}')],
)
def test_memory_does_not_grow_with_the_file(tmp_path, name, header, row):
    (tmp_path / name).write_text(header + (row.format("dog" * 3000) + "\n") * 3000)  # 27 MB
    tracemalloc.start()
    try:
        count = sum(1 for _ in stream_source(tmp_path / name, ReadOptions()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 3000 and peak < 20_000_000


def test_rows_come_before_the_end_is_read(tmp_path, small_blocks):
    (tmp_path / "a.txt").write_bytes(b"A dog\n" * 50 + b"\0")
    rows = stream_source(tmp_path / "a.txt", ReadOptions())
    assert len(list(islice(rows, 40))) == 40
    with pytest.raises(ValueError, match="not text"):
        list(rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", f"A cat\n{LONG}\n", "line 2 is longer than the limit of 1 MB"),
        ("a.txt", "犬" * 400_000, "line 1 is longer than the limit of 1 MB"),
        ("a.csv", 'text\n"' + LONG.replace(". ", ".\n"), "line 2 .*limit of 1 MB"),
        ("a.jsonl", f'{{"text": "{LONG}"}}', "line 1 .*limit of 1 MB"),
        ("a.json", f'["A cat", "{LONG}"]', "row 2 .*limit of 1 MB"),
    ],
    ids=["text", "bytes", "open quote", "jsonl", "json"],
)
def test_a_record_past_the_limit_is_refused(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        texts(tmp_path / name, content.encode())


def test_a_long_cell_and_a_long_json_line_within_the_limits_are_read(tmp_path, monkeypatch):
    half = LONG[:600_000].strip()
    assert texts(tmp_path / "a.csv", f'text\n"{half}"\n'.encode()) == [half]
    document = f'["{half}", "{half}"]'.encode()
    assert texts(tmp_path / "a.json", document) == [half, half]
    monkeypatch.setattr(json_files, "_MAX_DOCUMENT", 1_000_000)
    with pytest.raises(ValueError, match="for a JSON document"):
        texts(tmp_path / "a.json", document)


def test_a_gzip_bomb_is_refused(tmp_path):
    with pytest.raises(ValueError, match="unpacks to over 100 times"):
        texts(tmp_path / "a.txt.gz", gzip.compress((b"a" * 9999 + b"\n") * 1000))
