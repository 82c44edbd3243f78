import datasets
import pandas as pd
import pytest

from optimus_hf import load_sentences

TABLE = pd.DataFrame({"b": ["Yes.", "", "007"], "a": ["Is it?", "Hello.", "Who?"], "label": ["x", "y", "z"]})
WRITERS = {
    "csv": lambda path: TABLE.to_csv(path, index=False),
    "jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "json": TABLE.to_json,
    "parquet": TABLE.to_parquet,
    "xlsx": lambda path: TABLE.to_excel(path, index=False),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_pairs_are_read_and_half_a_pair_is_counted(tmp_path, caplog, extension):
    WRITERS[extension](path := tmp_path / f"in.{extension}")
    rows = load_sentences(path, text_column="a", pair_column="B").to_dict()
    assert rows == {"text": ["Is it?", "Who?"], "text_pair": ["Yes.", "007"], "label": ["x", "z"]}
    assert "skipped 1 row(s)" in caplog.text
    for column in "ac":
        with pytest.raises(ValueError, match=f"one column '{column}' of its own, among 'b', 'a', 'label'"):
            load_sentences(path, text_column="a", pair_column=column)


def test_a_hub_dataset_streams_again_and_again(tmp_path, monkeypatch):
    for index in range(2):
        TABLE.to_parquet(tmp_path / f"train-{index}.parquet")
    load = datasets.load_dataset
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(
        datasets, "load_dataset", lambda name, config, streaming: load(str(tmp_path), streaming=streaming)
    )
    stream = load_sentences("me/corpus", streaming=True, text_column="a")
    assert stream.num_shards == 2 and list(stream) == list(stream) == [{"text": text} for text in TABLE.a] * 2
    with pytest.raises(ValueError, match="only text"):
        load_sentences("me/corpus", streaming=True, label_column="label")
