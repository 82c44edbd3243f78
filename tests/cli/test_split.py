import json
import textwrap
from itertools import count, islice

import pytest

from optimus_hf import load_sentences
from optimus_hf.data.splitting import Splitter

SENTENCES = ["Dr. Ames left the U.S. in 1990.", "It cost 3.5 million.", "Was the harbour really worth all of that?"]
ARTICLE = f"History\n\n{' '.join(SENTENCES)}\nThe list goes {'on and ' * 31}on."


@pytest.fixture
def split(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.jsonl").write_text("\n".join([json.dumps({"title": "T", "text": ARTICLE})] * 3))
    return lambda file, *flags: cli("split", file, "--output-dir", "out", "--workers", 2, *flags)


def test_documents_become_counted_sentences(split):
    status, out, _ = split("in.jsonl", "--min-words", 2, "--shard-size", 4, "--json")
    words = {"1": 3, "4": 3, "7": 3, "8": 3, "66": 3}
    assert status == 0
    assert json.loads(out) == {"documents": 3, "kept": 9, "too_short": 3, "too_long": 3, "files": 3, "words": words}
    assert load_sentences("out")["text"] == SENTENCES * 3
    stream = load_sentences("out", streaming=True)
    assert stream.num_shards == 3 and [row["text"] for row in stream] == SENTENCES * 3


def test_the_histogram_holds_every_sentence(split):
    lines = split("in.jsonl")[1].splitlines()
    assert "Kept 12 of 15 sentences from 3 documents" in lines[0] and "Dropped 3 of more than 64 words" in lines[1]
    assert lines[3].split() == ["1-8", "12", "#" * 40] and lines[-1].split() == ["over", "64", "3", "#" * 10]


def test_wrapped_text_gets_a_hint_and_can_be_joined(split, tmp_path):
    (tmp_path / "book.txt").write_text("Chapter One\n\n" + textwrap.fill(" ".join(SENTENCES), 18))
    assert "pass --join-lines" in split("book.txt", "--output-dir", "plain")[2]
    assert split("book.txt", "--join-lines")[0] == 0
    assert load_sentences("out")["text"] == ["Chapter One", *SENTENCES]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output-dir", "."], "not an empty folder"),
        (["--min-words", 9, "--max-words", 8], "--max-words must be"),
        (["--min-words", 20, "--max-words", 30], "no sentence of 20 to 30 words"),
        (["--language", "English"], "a code such as en"),
    ],
)
def test_bad_input_writes_no_file(split, tmp_path, flags, message):
    status, _, error = split("in.jsonl", *flags)
    assert status == 2 and message in error
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["in.jsonl"]


def test_endless_input_is_split_in_order_a_little_at_a_time():
    splitter = Splitter()
    sentences = splitter.split((f"Ship {number} sailed. It sank." for number in count()), workers=2)
    assert list(islice(sentences, 0, 40_000, 2)) == [f"Ship {number} sailed." for number in range(20_000)]
    assert splitter.documents < 100_000


def test_joining_keeps_records_apart_and_a_killed_run_is_cleared(split, tmp_path):
    texts = ["Great phone", "would not buy again", "This one is\nwrapped\n\nSo is\nthis"]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    (tmp_path / "out/.splitting-x").mkdir(parents=True)
    assert split("in.jsonl", "--join-lines")[0] == 0
    assert load_sentences("out")["text"] == [*texts[:2], "This one is wrapped", "So is this"]
