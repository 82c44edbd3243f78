import csv
import gzip
import json
import subprocess
import sys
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
    "d.csv": '"Our" corpus\nExported,today\ntext,label\n"A dog runs, then rests.",null\n'
    'She said "stop" at the café.,1e5\ntext,label\nNA,1\n007,0\n',
    "a.json": json.dumps(
        [{"Text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)],
        ensure_ascii=False,
        indent=1,
    ),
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
    "gzipped": lambda text: gzip.compress(text.encode()),
    "fenced": lambda text: f"```text\n{text}\n```\n".encode(),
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
        ("a.txt", b"A dog\0\0\0", {}, "not text"),
        ("a.xls", "A dog", {}, r"\.xls files are not read"),
        ("a.xlsx", "text\nA dog\n", {}, "not an xlsx workbook"),
        ("a.parquet", "text\nA dog\n", {}, "not a whole Parquet file"),
        ("a.zip", "PK", {}, "Unpack it"),
        ("a.txt.gz", gzip.compress(b"A dog runs.\n" * 99)[:-9], {}, "cut short"),
        ("a.txt", "A dog\nCafé\n".encode() + b"caf\xe9\n", {}, "line 2 looks like UTF-8.*--encoding"),
        ("a.txt", "é", {"encoding": "ascii"}, "cannot be read as ascii"),
        ("a.txt", "a", {"encoding": "utf-9"}, "unknown encoding"),
        ("a.txt", "A dog", {"text_column": "text"}, "no columns"),
        ("a.txt", "1\tA dog\n2\tA cat\n3\tA pig\n", {}, "add a header"),
        ("a.txt", "A dog runs.\tUn chien court.\nA cat.\tUn chat.\n", {}, "add a header"),
        ("a.tsv", "stars\tWhat did you think?\n1\tA dog\n1\tA cat\n", {}, "'stars'.*--text-column"),
        ("a.txt", "review,stars\nA dog,1\n", {}, "'review', 'stars'.*--text-column"),
        ("a.csv", "My reviews\nreview;stars\nA dog;1\nA cat;2\n", {}, "'review', 'stars'.*--text-column"),
        ("a.csv", "apple\npear\nplum\n", {}, "'apple'.*add a header"),
        ("a.csv", "type,message\nvoice,Call me.\ntext,See you.\n", {}, "'type', 'message'.*--text-column"),
        ("a.csv", "id,text,label\n1,A dog,a\nA cat,b\n", {}, "line 3 has 2 cell"),
        ("a.csv", "review,stars\nA dog,1\n", {}, "'review', 'stars'.*--text-column"),
        ("a.csv", "text,sentence\na,b\n", {}, "more than one.*--text-column"),
        ("a.csv", "text\nA dog\n", {"label_column": "stars"}, "--label-column"),
        ("a.csv", "text\nA dog\nA dog,pos\n", {}, "line 3 has 2 cells"),
        ("a.csv", 'text\nA dog\n"A cat\nA pig\n', {}, "line 3 is broken"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', {}, "line 2 is not valid JSON"),
        ("a.jsonl", '["a"]\n', {}, "line 1 is not an object"),
        ("a.jsonl", '{"id": 1, "body": "a"}\n', {}, "line 1.*'body'.*--text-column"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n', {}, "line 2.*'body'"),
        ("a.jsonl", '{"text": "a \\ud83d"}\n', {}, "line 1 holds half a character"),
        ("a.json", '[\n{"text": "a"},\n{"text" "b"}]', {}, "line 3 is not valid JSON"),
        ("a.json", '{"text": ["a", "b"], "label": [1]}', {}, "differ in number"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', {}, "several lists.*'train', 'test'"),
        ("a.json", "[" * 9999, {}, "nested too deeply"),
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
        ("wiki_00", '{"text": "A dog"}\n'),
        ("a.jsonl", '{"text": NaN}\n{"text": "A dog"}\n{"text": null}\n'),
    ],
)
def test_the_content_decides_what_the_name_leaves_open(read, name, content):
    assert [row.text for row in read(name, content)] == ["A dog"]


def test_a_sentence_about_text_is_no_header(read):
    assert [row.text for row in read("a.txt", "Text, they say, is cheap.\n")] == ["Text, they say, is cheap."]


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.txt", "1\tA dog runs.\n1\t\n0\tA cat sits.\n", ["1", "0"]),
        ("a.tsv", "A dog runs.\tgood\nA cat sits.\tbad\n", ["good", "bad"]),
        ("a.csv", "1;A dog runs.\n0;A cat sits.\n", ["1", "0"]),
        ("a.tsv", "1,A dog runs.\n0,A cat sits.\n", ["1", "0"]),
        ("a.csv", "A dog runs.\nA cat sits.\n", [None, None]),
    ],
)
def test_a_table_that_plainly_has_no_header_is_read_aloud(read, caplog, name, content, labels):
    rows = read(name, content)
    assert ([row.text for row in rows], [row.label for row in rows]) == (["A dog runs.", "A cat sits."], labels)
    assert "has no header" in caplog.text


@pytest.mark.parametrize(("name", "content"), [("a.csv", "review\nA dog\n"), ("a.jsonl", '{"review": "A dog"}')])
def test_a_lone_column_may_have_any_name(read, caplog, name, content):
    assert [row.text for row in read(name, content)] == ["A dog"]
    assert "the text is in 'review'" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        '{"text": ["NA", 1e5], "label": ["007", null], "version": 2}',
        '{"text": {"0": "NA", "1": "1e5"}, "label": {"1": null, "0": "007"}}',
        '{"0": {"text": "NA", "label": "007"}, "1": {"text": "1e5"}}',
        '{"columns": ["text", "label"], "index": [0, 1], "data": [["NA", "007"], ["1e5", null]]}',
        '{"version": 2, "data": [{"text": "NA", "label": "007"}, {"text": "1e5"}]}',
        '{"sentences": [{"text": "NA", "label": "007"}, {"text": "1e5"}]}',
        '{"text": "NA", "label": "007"}\n{"text": "1e5"}',
    ],
)
def test_the_layouts_of_a_json_file(read, content):
    assert [(row.text, row.label) for row in read("a.json", content)] == [("NA", "007"), ("1e5", None)]


@pytest.mark.parametrize("name", ["a.json", "a.dat"])
def test_a_json_list_of_strings(read, name):
    rows = read(name, '["A dog", "A cat"]')
    assert [row.text for row in rows] == ["A dog", "A cat"] and rows[1].place.endswith(f"{name}, row 2")


def test_a_row_without_its_label_is_counted_aloud(read, caplog):
    assert read("a.csv", "text,label\nA dog,1\nA cat,0\nTotal: 2\n")[-1].label is None
    assert "1 row(s) have no label, the first on line 4" in caplog.text


def test_paragraphs_get_a_hint_unless_documents_are_expected(read, caplog):
    content = 'text\n"A dog runs. It rests.\n\nThen  it eats. It sleeps."\n'
    assert read("a.csv", content, documents=True)[0].text == "A dog runs. It rests.\n\nThen it eats. It sleeps."
    read("a.txt", "Mr. Smith met Dr. Jones in the U.S. Senate.\n")
    assert not caplog.text
    read("a.csv", content)
    assert "optimus-hf split" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "notice"),
    [
        ("a.csv", "Sentences\ntext;label\nA dog, then.;pos\nIt ends.;neg", "above the header"),
        ("a.csv", 'Text\ntext,label\n"A dog, then.",pos\nIt ends.,neg', "above the header"),
        ("a.csv", 'text,label\n"A dog, then." ,pos\nIt ends.,neg', ""),
        ("a.tsv", 'text\tlabel\n"A dog, then." \tpos\nIt ends.\tneg', ""),
        ("a.csv", "text\nA dog, then.\nIt ends.", ""),
        ("a.csv", "Sentences\n\ntext\nA dog, then.\nIt ends.", "above the header"),
        ("a.csv", '"A dog,\nthen.","pos"\n"It ends.","neg"', "has no header"),
        ("a.txt", 'row id,review date,user name,star rating,text\n1,2,3,4,"A dog, then."\n1,2,3,4,It ends.', ""),
    ],
)
def test_near_misses_give_the_clean_rows(tmp_path, caplog, name, content, notice):
    (tmp_path / name).write_text(content)
    assert [row.text for row in read_rows(tmp_path / name)] == ["A dog, then.", "It ends."]
    assert notice in caplog.text if notice else not caplog.text


@pytest.mark.parametrize(
    ("name", "content", "rows", "notice"),
    [
        ("a.txt", '"review","stars"\n"Fine, really.",4', 2, "If it is a table, name it .csv"),
        ("a.txt", "Review Text,Star Rating\nFine.,4", 2, "If it is a table, name it .csv"),
        ("a.csv", 'text,label\n"Oh,pos\nLost.,neg\nIt is 2",pos\n"No, no.",neg', 2, "lines 2 to 4 are in one pair"),
        ("a.txt", "Images, text, video\nIn 1990, it sank.\nLater, it rose.", 3, ""),
    ],
)
def test_a_doubtful_reading_is_pointed_out(tmp_path, caplog, name, content, rows, notice):
    (tmp_path / name).write_text(content)
    assert len(read_rows(tmp_path / name)) == rows
    assert notice in caplog.text if notice else not caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Text,sentence\nA dog runs.,1", "could be the text"),
        ("a.json", '{"text": "Export", "data": [{"text": "A dog runs."}]}', "texts under 'data'"),
    ],
)
def test_two_candidates_for_the_text_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read_rows(tmp_path / name)


@pytest.mark.parametrize("title", ["My corpus, May 2024", "Corpus,2024", "One, two, three; four", '"Ours", at last'])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_title_may_hold_the_separator(read, name, separator, title):
    rows = read(name, f"{title}\nid,TEXT\n1,A dog runs.\n2,A cat sits.\n3,A pig.\n".replace(",", separator))
    assert [(row.line, row.text) for row in rows] == [(3, "A dog runs."), (4, "A cat sits."), (5, "A pig.")]


def test_a_row_whose_value_is_text_is_no_header(read):
    with pytest.raises(ValueError, match="line 1: no column"):
        read("a.csv", "kind,message\nvoice mail,hi\ntext,ok\nvoice mail,bye\n")


@pytest.mark.parametrize(("first", "second"), [("1", "1.0"), ("-2.00", "-2"), ('"Pos"', '"pos"'), ("true", '"TRUE"')])
def test_two_spellings_of_a_label_are_one(read, tmp_path, caplog, first, second):
    read("a.jsonl", f'{{"text": "A dog", "label": {first}}}')
    read("b.csv", f"text,label\nA cat,{second}\nA pig,{second}")
    assert [row.label for row in read_rows(tmp_path)] == [first.strip('"')] * 3
    assert caplog.text.count("b.csv, line 2: the label") == caplog.text.count("is read as") == 1


def test_labels_that_may_be_codes_stay_apart(read):
    labels = ["7", "007", "1.1", "1.10", "10", "1"]
    assert [row.label for row in read("a.csv", "\nA dog,".join(["text,label", *labels]))] == labels


@pytest.mark.parametrize(
    "lines",
    [
        ["Well, I went home.", "A dog runs.", "Yes, it is."],
        ["Well, I went home.", "Well, he did, too.", "It cost 1,000 euros.", "A dog runs.", "A cat sits."],
        ["A dog runs.", "I came; I saw.", "Well; so be it."],
    ],
)
@pytest.mark.parametrize("header", ["", "text\n"])
def test_punctuation_does_not_split_a_lone_column(read, header, lines):
    assert [(row.text, row.label) for row in read("a.csv", header + "\n".join(lines))] == [(x, None) for x in lines]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "\nWell, I went home.\nYes, it is.\n", "line 2 .* one sentence or several cells"),
        ("a.csv", "Well; I went home.\nWell; he did too.\n", "line 1 .* one sentence or several cells"),
        ("a.csv", 'text\n"Stop, he said.\nA dog runs.\nIt is 2"\nA cat sits.', "lines 2 to 4 .* could be a row"),
        ("a.csv", 'A cat sits.\n"Stop.\nIt is 2"\n', "lines 2 to 3 .* could be a row"),
        ("a.tsv", 'text\n"Stop.\nIt is 2"\n', "lines 2 to 3 .* could be a row"),
        ("a.csv", 'text,label\n"Oh,pos\nLost.,neg\nIt is 2",pos', "lines 2 to 4 .* could be a row"),
    ],
)
def test_lines_that_could_be_split_or_joined_are_named(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)


@pytest.mark.parametrize("labels", [("1", "0"), ("pos", "neg")])
def test_a_space_may_follow_a_label_without_a_header(read, labels):
    rows = read("a.csv", "{}, A dog runs.\n{}, A cat sits.\n".format(*labels))
    assert [(row.label, row.text) for row in rows] == list(zip(labels, ["A dog runs.", "A cat sits."], strict=True))


@pytest.mark.parametrize("content", ['text\n"A dog\nruns."\n"No, no."\n', '"text"\n"A dog\nruns."\n"No, no."\n'])
def test_a_lone_column_from_a_program_may_have_line_breaks(read, content):
    assert [row.text for row in read("a.csv", content)] == ["A dog runs.", "No, no."]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Pies biegnie przez łąkę.", "cp1250"),
        ("Pes běží přes louku.", "cp1250"),
        ("Собака бежит.", "cp1251"),
        ("Ο σκύλος τρέχει.", "cp1253"),
        ("Köpek bahçede koşuyor.", "cp1254"),
        ("犬が走る。", "cp932"),
    ],
)
def test_another_code_page_is_refused_with_the_flag_that_reads_it(read, text, encoding):
    with pytest.raises(ValueError, match=f"{text}.*--encoding") as refusal:
        read("a.txt", text.encode(encoding))
    advised = str(refusal.value).split("--encoding ")[1].split(";")[0]
    assert [row.text for row in read("a.txt", text.encode(encoding), encoding=advised)] == [text]


@pytest.mark.parametrize(
    "text", ["Il a été très déçu à Noël.", "Não há pão.", "A naïve dog costs £5.", "Zoë met José."]
)
def test_western_text_is_taken_for_no_other(read, text):
    assert [row.text for row in read("a.txt", text.encode("cp1252"))] == [text]


def test_another_code_page_is_found_below_much_ascii(read):
    with pytest.raises(ValueError, match="--encoding Windows-1250"):
        read("a.txt", ("A dog runs.\n" * 5000 + "We went to Łódź.").encode("cp1250"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_other_forms_of_unicode(read, encoding):
    assert [row.text for row in read("a.txt", "A dog runs.\nA cat sits.\n".encode(encoding))][1] == "A cat sits."


@pytest.mark.parametrize("first", ['{"name": 1} is an object.', '["a", "b"] is a list.', '[{"a": 1}]', "[1] A note."])
@pytest.mark.parametrize("name", ["a.txt", "a.TEXT"])
def test_a_text_file_is_never_json(read, name, first):
    assert [row.text for row in read(name, f"{first}\nA dog runs.\n")] == [first, "A dog runs."]


def test_json_in_a_text_file_is_pointed_out(read, caplog):
    read("a.txt", '{"text": "A dog"}')
    assert "name it .json" in caplog.text


def test_the_process_keeps_its_limit_on_a_csv_cell(read):
    limit = csv.field_size_limit(5)
    try:
        assert len(read("a.csv", "text\n" + "dog" * 100_000)[0].text) == 300_000
        assert csv.field_size_limit() == 5
    finally:
        csv.field_size_limit(limit)
    code = "import csv; n = csv.field_size_limit(); import optimus_hf.data.loading; assert csv.field_size_limit() == n"
    subprocess.run([sys.executable, "-c", code], check=True)
