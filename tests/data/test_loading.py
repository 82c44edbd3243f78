import unicodedata

import pytest

from optimus_hf.data.loading import ReadOptions, read_rows

TEXTS = ["A dog runs, then rests.", 'She said "stop" at the café.', "NA", "007"]
LABELS = ["null", "1e5", "1", "0"]
FILES = {
    "a.txt": 'A dog runs, then rests.\nShe said "stop" at the café.\nNA\n007\n',
    "a.csv": 'text,label\n"A dog runs, then rests.",null\n"She said ""stop"" at the café.",1e5\nNA,1\n007,0\n',
    "b.csv": 'Label;Text;;\nnull;A dog runs, then rests.;;\n1e5;"She said ""stop""\nat the café.";;\n1;NA\n;;\n0;007\n',
    "c.csv": 'My corpus\n\n"id", "sentence", "label"\n1, "A dog runs, then rests.", null\n'
    '2, She said "stop" at the café., 1e5\n3, NA, 1\n4, 007, 0\n',
    "a.tsv": 'text\tlabel\nA dog runs, then rests.\tnull\nShe said "stop" at the café.\t1e5\nNA\t1\n007\t0\n',
    "b.TSV": 'text\tlabel\n"A dog runs, then rests."\tnull\n"She said ""stop"" at the café."\t1e5\nNA\t1\n007\t0\n',
    "b.txt": 'label\ttext\nnull\tA dog runs, then rests.\n1e5\tShe said "stop" at the café.\n1\tNA\n0\t007\n',
    "a.jsonl": '{"text": "A dog runs, then rests.", "label": "null"}\n'
    '{"label": 1e5, "text": "She said \\"stop\\" at the café."}\n'
    '{"text": "NA", "label": 1}\n{"text": "007", "label": 0}\n',
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "unended": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "spaces": lambda text: text.replace("dog ", "dog \xa0").replace("\n", " \n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(tmp_path / name, ReadOptions(**options))

    return read


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_same_rows(read, name, form):
    rows = read(name, SAVED_AS[form](FILES[name]))
    assert [row.text for row in rows] == TEXTS
    assert [row.label for row in rows] == ([None] * 4 if name == "a.txt" else LABELS)


def test_a_lone_quote_in_a_tsv_is_text(read):
    rows = read("a.tsv", 'text\tlabel\n"Stop, he said\t0\nand left"\t1\n"Go."\t1\n')
    assert [row.text for row in rows] == ['"Stop, he said', 'and left"', '"Go."']


@pytest.mark.parametrize("text", ["Собака бежит.", "犬が走る。", "¿¡§ ☃☃☃ ±±", "é", "£5"])
def test_utf_8_is_always_read_as_utf_8(read, text):
    assert [row.text for row in read("a.txt", text)] == [text]


def test_skipped_rows_are_counted_aloud(read, caplog):
    rows = read("a.csv", "title\ntext,label\nA dog,1\n,0\n\nA cat,1\n")
    assert [row.line for row in rows] == [3, 6]
    assert "skipped 2 row(s) with no text, the first on line 4" in caplog.text
    assert "1 line(s) above the header" in caplog.text


def test_columns_and_the_encoding_can_be_named(read):
    content = "review,stars\nСобака бежит.,5\n".encode("cp1251")
    [row] = read("a.csv", content, text_column="Review", label_column="stars", encoding="cp1251")
    assert (row.text, row.label) == ("Собака бежит.", "5")


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "", {}, "holds no sentences"),
        ("a.txt", " \n\n", {}, "holds no sentences"),
        ("a.csv", "", {}, "holds no sentences"),
        ("a.csv", "text,label\n", {}, "holds no sentences"),
        ("a.txt", bytes(range(256)), {}, "Save it as text"),
        ("a.xlsx", "PK", {}, r"\.xlsx files are not read"),
        ("a.txt", "é", {"encoding": "ascii"}, "cannot be read as ascii"),
        ("a.txt", "a", {"encoding": "utf-9"}, "unknown encoding"),
        ("a.txt", "A dog", {"text_column": "text"}, "no columns"),
        ("a.txt", "1\tA dog\n0\tA cat\n", {}, "add a header"),
        ("a.txt", "1\tA dog\n1\t\n0\tA cat\n", {}, "add a header"),
        ("a.csv", "type,message\nvoice,Call me.\ntext,See you.\n", {}, "'type', 'message'.*--text-column"),
        ("a.csv", "id,text,label\n1,A dog,a\nA cat,b\n", {}, "line 3 has 2 cell"),
        ("a.csv", "review,stars\nA dog,1\n", {}, "'review', 'stars'.*--text-column"),
        ("a.csv", "text,sentence\na,b\n", {}, "more than one.*--text-column"),
        ("a.csv", "text\nA dog\n", {"label_column": "stars"}, "--label-column"),
        ("a.csv", "text\nA dog\nA dog, a cat\n", {}, "line 3 has 2 cells"),
        ("a.csv", 'text\nA dog\n"A cat\nA pig\n', {}, "line 3 is broken"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', {}, "line 2 is not valid JSON"),
        ("a.jsonl", '["a"]\n', {}, "line 1 is not an object"),
        ("a.jsonl", '{"body": "a"}\n', {}, "line 1.*'body'.*--text-column"),
        ("a.jsonl", '{"text": ["a"]}\n', {}, "line 1 the text is a list"),
    ],
)
def test_a_bad_file_is_refused_by_name(read, name, content, options, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(name, content, **options)


@pytest.mark.parametrize("text", ["It’s 5€.", "“Hi” – ok…"])
def test_windows_text_is_read_and_shown(read, caplog, text):
    assert [row.text for row in read("a.txt", text.encode("cp1252"))] == [text]
    assert text in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "id\ttext\tnotes, misc\n1\tA dog\tx\n"),
        ("a.csv", "id;text;price, eur\n1;A dog;2,5\n"),
        ("a.txt", "text,label\nA dog,1\n"),
        ("a.txt", '{"text": "A dog"}\n'),
        ("a.jsonl", '{"text": NaN}\n{"text": "A dog"}\n{"text": null}\n'),
    ],
)
def test_the_content_decides_what_the_name_leaves_open(read, name, content):
    assert [row.text for row in read(name, content)] == ["A dog"]


def test_a_sentence_about_text_is_no_header(read):
    assert [row.text for row in read("a.txt", "Text, they say, is cheap.\n")] == ["Text, they say, is cheap."]
