"""Folders, globs, standard input and Hub datasets."""

import gzip
import io
import pickle
from pathlib import Path

import datasets
import pytest

from optimus_hf.data.loading import ReadOptions, find_shards, read_rows, stream_rows


def texts(source, **options):
    return [row.text for row in read_rows(source, ReadOptions(**options))]


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """The ids asked for. The folder `hub` stands in for me/corpus, and no other dataset exists."""
    asked, load = [], datasets.load_dataset

    def load_dataset(name, config, **settings):
        asked.append((name, config))
        if name != "me/corpus":
            raise datasets.exceptions.DatasetNotFoundError(f"Dataset '{name}' doesn't exist on the Hub.")
        return load(str(tmp_path / "hub"), cache_dir=str(tmp_path / "cache"), **settings)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return asked


@pytest.fixture
def corpus():
    Path("corpus/old").mkdir(parents=True)
    files = {"b.csv": "text\nB dog", "a[1].txt": "A dog", "empty.txt": "", "old/d.txt": "D dog", "part.0": "E dog"}
    for name, content in (files | dict.fromkeys(["README.md", "LICENSE.txt", ".DS_Store", "~$b.xlsx"], "x")).items():
        Path("corpus", name).write_text(content)
    Path("corpus/c.jsonl.gz").write_bytes(gzip.compress(b'{"text": "C dog"}'))


def test_a_folder_is_read_in_order_and_says_what_it_passes_over(corpus, caplog):
    assert texts("corpus") == ["A dog", "B dog", "C dog"]
    assert "4 file(s): a[1].txt, b.csv, c.jsonl.gz, empty.txt." in caplog.text
    assert "Passed over: .DS_Store, LICENSE.txt, README.md, old/, part.0, ~$b.xlsx." in caplog.text


def test_globs(corpus):
    assert texts("corpus/**/*.txt") == ["A dog", "D dog"]
    assert texts("corpus/*") == ["A dog", "B dog", "C dog", "E dog"]
    assert texts("corpus/a[1].txt") == ["A dog"]


def test_a_shard_is_read_again_after_pickling(corpus):
    shard = pickle.loads(pickle.dumps(find_shards("corpus", ReadOptions())[1]))
    assert shard.repeatable and str(shard) == "corpus/b.csv"
    for _ in range(2):
        assert [row.place for row in stream_rows(shard, ReadOptions())] == ["corpus/b.csv, line 2"]


@pytest.mark.parametrize(
    "content",
    [
        b"A dog\nA cat\n",
        b"text\nA dog\nA cat\n",
        b"My corpus\nid; Text\n1; A dog\n2; A cat\n",
        b'[{"text": "A dog"}, {"text": "A cat"}]',
        gzip.compress('{"text": "A dog"}\n{"text": "A cat"}'.encode("utf-16")),
    ],
)
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", stdin := io.TextIOWrapper(io.BytesIO(content)))
    assert [shard.repeatable for shard in find_shards("-", ReadOptions())] == [False]
    assert texts("-") == ["A dog", "A cat"] and not stdin.closed


@pytest.mark.parametrize(
    "name", ["train", "data/train.txt", "data/a.csv.gz", "corpus/train", "./a/b", "a/b/c", "*.csv"]
)
def test_a_mistyped_path_never_goes_to_the_hub(corpus, hub, name):
    with pytest.raises(ValueError, match="There is no file"):
        read_rows(name)
    assert hub == []


def test_a_folder_with_only_subfolders_names_the_remedy():
    Path("outer/inner").mkdir(parents=True)
    with pytest.raises(ValueError, match=r"no file of sentences.*inner/.*glob"):
        read_rows("outer")


def test_a_hub_dataset(hub):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"]))
    Path("hub").mkdir()
    for name, text, label in (("train-0", "A dog", 1), ("train-1", "NA", 0), ("test-0", "A pig", -1)):
        datasets.Dataset.from_dict({"text": [text], "label": [label]}, features).to_parquet(f"hub/{name}.parquet")
    options = ReadOptions(dataset_config="en")
    shards = pickle.loads(pickle.dumps(find_shards("me/corpus", options)))
    rows = [[(row.text, row.label) for row in stream_rows(shard, options)] for shard in shards * 2]
    assert rows == [[("A dog", "good")], [("NA", "bad")]] * 2 and hub == [("me/corpus", "en")]
    [row] = read_rows("me/corpus", ReadOptions(split="test"))
    assert (row.text, row.label, row.place) == ("A pig", None, "me/corpus (test, shard 1 of 1), row 1")
    assert read_rows("hub/train-0.parquet")[0].label == "good"
    with pytest.raises(ValueError, match=r"'train', 'test'.*--split"):
        texts("me/corpus", split="dev")
    with pytest.raises(ValueError, match="no file me/other, and no Hub dataset"):
        texts("me/other")


@pytest.mark.parametrize(("name", "separator"), [("train.csv", ","), ("train.tsv", "\t")])
def test_a_hub_table_is_read_as_the_local_file_is(name, separator):
    rows = [("NA", "007"), ("None", "null"), ("007", "1e5"), ("nan", "1.50"), ("True", "")]
    Path("hub").mkdir()
    Path("hub", name).write_text("\n".join(map(separator.join, [("text", "label"), *rows])))
    for source in ("me/corpus", f"hub/{name}"):
        assert [(row.text, row.label or "") for row in read_rows(source)] == rows


def test_a_hub_table_keeps_the_types_that_it_declares():
    Path("hub").mkdir()
    Path("hub/train.csv").write_text("text,label,score\nNA,1,NA\n007,0,2.5\n,0,\nNone,1,1\n")
    Path("hub/README.md").write_text(
        "---\ndataset_info:\n  features:\n  - {name: text, dtype: string}\n"
        "  - {name: label, dtype: {class_label: {names: [bad, good]}}}\n  - {name: score, dtype: float64}\n---\n"
    )
    assert [(row.text, row.label) for row in read_rows("me/corpus")] == [
        ("NA", "good"),
        ("007", "bad"),
        ("None", "good"),
    ]


def test_a_hub_dataset_that_declares_no_columns():
    Path("hub").mkdir()
    Path("hub/test.jsonl").write_text('{"id": 1, "body": "A dog", "label": 3}\n')
    assert [(row.text, row.label) for row in read_rows("me/corpus", ReadOptions("body"))] == [("A dog", "3")]
