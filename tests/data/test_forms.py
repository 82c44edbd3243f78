import gzip

import pytest

from optimus_hf.data.forms import read_forms

TENSES = ["base", "third", "progressive", "past"]
ROWS = [["go", "goes", "going", "went"], ["sauté", "sautés", "sautéing", "sautéed"]]
PLAIN = "go goes going went\nsauté sautés sautéing sautéed"


@pytest.fixture
def read(tmp_path):
    def read(content, conditions=None, header=None):
        (tmp_path / "forms.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_forms(tmp_path / "forms.txt", conditions, header)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        gzip.compress(PLAIN.encode()),
        f"```\n{PLAIN}\n```\n",
        '"go" "goes" "going" "went"\nsauté  sautés\tsautéing sautéed',
        "List of English verbs\nbase third progressive past\n" + PLAIN,
        "sep=;\nbase;third;progressive;past\n" + PLAIN.replace(" ", ";"),
        "go,goes,going,went\npast,progressive,third,base\nsautéed,sautéing,sautés,sauté",
        PLAIN.title().replace("\n", " \r\n\r\n ").encode("utf-8-sig"),
        PLAIN.replace(" ", "\t").encode("utf-16"),
        PLAIN.replace(" ", ";").replace("\n", ";\n;;;\n").encode("cp1252"),
        "Base, Third, Progressive, Past\n" + PLAIN.replace(" ", ", "),
        'past,base,third,progressive\n"went",go,goes,going\npast,base,third,progressive\nsautéed,sauté,sautés,sautéing',
    ],
)
@pytest.mark.parametrize("conditions", [None, TENSES])
def test_files_as_people_save_them(read, content, conditions):
    table = read(content, conditions)
    assert (table.conditions, table.rows) == (TENSES, ROWS)


def test_other_forms_are_named_by_a_header_or_by_the_caller(read):
    for table in (
        read("singular,plural\nKind,Kinder"),
        read("Nouns\nsingular\tplural\nkind\tkinder"),
        read("kind kinder", ["singular", "plural"]),
    ):
        assert (table.conditions, table.rows) == (["singular", "plural"], [["kind", "kinder"]])


@pytest.mark.parametrize(
    ("content", "conditions", "message"),
    [
        (PLAIN + "\nwalk walks walked", None, r"line 3 \('walk walks walked'\) has 3 form"),
        ("go,goes,going,went\nwalk,,walking,walked", None, "line 2 .* its third form"),
        (PLAIN + "\ncan N/A - could", None, "line 3 .* its third form"),
        (",base,third\n0,go,goes", None, "row numbers"),
        ("walk walks walked\n" + PLAIN, None, "line 1 .* has 3 form"),
        ("kind kinder", None, "--conditions"),
        ("be is being was", None, "--no-header"),
        ("sp tp pg p\n" + PLAIN, TENSES, "--no-header"),
        ("Verb Verb+s Verb+ing Verb+ed\n" + PLAIN, None, "--no-header"),
        ("person people\ncat cats", None, "--no-header"),
        ("present third progressive past\n" + PLAIN, TENSES, "other names"),
        (PLAIN, ["a", "a"], "different names"),
        ("base third progressive past", None, "no words"),
        ("", None, "no words"),
        ('{"base": "go"}', None, "JSON"),
    ],
)
def test_what_is_unclear_is_named(read, content, conditions, message):
    with pytest.raises(ValueError, match=message):
        read(content, conditions)


@pytest.mark.parametrize(
    "names",
    [
        "present,past,past participle,present participle",
        "present,present third person,present participle,past",
        "base form,s form,ing form,ed form",
        "v1,v2,v3,v4",
    ],
)
def test_a_header_is_never_a_word(read, names):
    table = read(f"{names}\n{PLAIN.replace(' ', ',')}")
    assert (table.conditions, table.rows) == (names.split(","), ROWS)


def test_the_caller_settles_the_first_row(read):
    assert read("present presents presenting presented").rows[0][0] == "present"
    assert read("be is being was", header=False).rows == [["be", "is", "being", "was"]]
    assert read("sp tp pg p\n" + PLAIN, header=True).conditions == ["sp", "tp", "pg", "p"]
    assert read("sp tp pg p\n" + PLAIN, TENSES, header=True).rows == ROWS


def test_a_word_that_the_caller_calls_a_header_gets_a_warning(read, caplog):
    assert read("walk walks walking walked\n" + PLAIN, TENSES, header=True).rows == ROWS
    assert "looks like a word" in caplog.text
