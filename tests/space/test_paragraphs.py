import random

import pytest

from optimus_hf.space.paragraphs import Paragraphs


@pytest.mark.parametrize(
    "parts",
    [
        "Dr. Smith paid $3.50. |J. K. Rowling left.  |No.",
        "It is in the U.S. |We met at 5 p.m. on Monday. |See e.g. this one.",
        'She said, "Go. Now." |"Why?" he asked. |He left (see p. 3).',
        "We use ASP.NET and Node.JS. |Go to example.com/a?b=1.",
        "你好。|我很好！|「行こう。」|好",
        "i like it . |the food was good .",
        "1. Buy milk. |2. Go home. 👍",
        "A title\r\n\r\n\t|A line\n|42\n|?",
        ". . .",
    ],
)
def test_where_sentences_end(parts):
    text = parts.replace("|", "")
    paragraphs = Paragraphs([text])
    assert paragraphs.sentences == [part.strip() for part in parts.split("|")]
    assert paragraphs.joined(paragraphs.sentences) == [text]


@pytest.mark.parametrize("marks", ['""', "“”", "()"])
def test_a_long_quotation_is_split(marks):
    sentence = "The dog runs in the park."
    paragraphs = Paragraphs([marks[0] + " ".join([sentence] * 12) + marks[1]])
    assert paragraphs.sentences == [marks[0] + sentence, *[sentence] * 10, sentence + marks[1]]


def test_results_take_the_places_of_their_sentences():
    paragraphs = Paragraphs([" It rains.  We stay.\n\nGood. ", " ", "Go."])
    assert paragraphs.owners == [0, 0, 0, 2]
    assert paragraphs.joined(["a", "b", "c", "d"]) == ["a  b\n\nc", "", "d"]
    assert Paragraphs([]).joined([]) == []
    with pytest.raises(ValueError, match="each of the 4 sentences; got 1"):
        paragraphs.joined(["a"])


def check_nothing_is_lost(texts):
    paragraphs = Paragraphs(texts)
    assert paragraphs.joined(paragraphs.sentences) == [text.strip() for text in texts]
    assert all(sentence and sentence == sentence.strip() for sentence in paragraphs.sentences)
    assert "".join("".join(paragraphs.sentences).split()) == "".join("".join(texts).split())
    return paragraphs


def test_no_text_loses_anything():
    pieces = [
        *".!?…。！「」\"'“”()[]  \n\r\t\xa0\u2028\x85\x1c\x00\ud800é好😀İ7aA",
        "Dr.",
        "The dog ran. ",
        "3.5",
        ". ",
    ]
    generator = random.Random(0)
    check_nothing_is_lost(["".join(generator.choices(pieces, k=generator.randrange(40))) for _ in range(2000)])
    one_line = [piece for piece in pieces if piece.splitlines() == [piece]]
    check_nothing_is_lost(["".join(generator.choices(one_line, k=300)) for _ in range(200)])


def test_real_paragraphs(shared):
    texts = (shared / "data/wikipedia/paragraphs.txt").read_text("utf-8").splitlines()
    lengths = [len(sentence.split()) for sentence in check_nothing_is_lost(texts).sentences]
    assert 20 < sum(lengths) / len(lengths) < 30
    assert sum(length < 3 for length in lengths) < 0.01 * len(lengths)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("A dog\nruns home.", 1),
        ("A dog \r\n  runs home.", 1),
        ("Title\nA dog runs.", 2),
        ("one\n\ntwo", 2),
        ("go.\nstay.", 2),
    ],
)
def test_a_line_break_ends_a_sentence_unless_it_runs_on(text, count):
    assert len(Paragraphs([text]).sentences) == count


def test_a_paragraph_has_as_many_variations_as_any_of_its_sentences():
    paragraphs = Paragraphs(["It rains. We stay.\nGood.", "Go."])
    assert paragraphs.varied([["a", "b"], ["c"], [], []]) == [["a c\nGood.", "b c\nGood."], []]
