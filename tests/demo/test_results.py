import pytest
from tiny import CORPUS

from optimus_hf import LatentSpace
from optimus_hf.demo import markup, results
from optimus_hf.demo.actions import Actions

A, B = CORPUS[0], CORPUS[-1]
MARKUP = '"><i>x'


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("a < b", "a > b", "a <mark>&gt;</mark> b"),
        ("It is very good.", "It is good.", "It is <mark>…</mark> good."),
        ("我喜欢喝茶。", "我喜欢喝水。", "我喜欢喝<mark>水</mark>。"),
    ],
)
def test_changed_words_are_marked(source, written, expected):
    assert markup.changed(source, written) == expected


def test_a_spreadsheet_reads_text_as_text():
    rows = [["=1+1", " @a", -0.5], ['He said "no", twice.', "-a", "+a"]]
    assert markup.as_csv(rows) == """"'=1+1","' @a",-0.5\n"He said ""no"", twice.","'-a","'+a"\n"""
    assert markup.as_csv([["ok;=1+1", "007"]]) == """"ok;=1+1","'007"\n"""


@pytest.mark.parametrize(("found", "said"), [([], "no variation"), ([B], "only 1 of the 2"), ([B, A], None)])
def test_fewer_variations_are_said_to_be_fewer(space, monkeypatch, found, said):
    monkeypatch.setattr(LatentSpace, "vary", lambda *values, seed: found)
    shown = results.vary(Actions(space), A, 2, 0)
    assert shown.count("<li") == len(found)
    assert said in shown if said else "found" not in shown


def test_a_round_trip_says_whether_it_was_exact(space):
    actions, new = Actions(space), "A girl sang in the beach."
    changed, exact = results.reconstruct(actions, new, False), results.reconstruct(actions, new, True)
    assert "came back changed" in changed and "<mark>" in changed
    assert "came back exactly" in exact and "<mark>" not in exact


def test_every_result_escapes_what_was_typed_and_written(space, monkeypatch):
    for name in ("edit", "reconstruct", "vary", "sample", "interpolate"):
        monkeypatch.setattr(LatentSpace, name, lambda *values, **options: [MARKUP])
    monkeypatch.setattr(LatentSpace, "analogy", lambda *values: MARKUP)
    actions, lines = Actions(space), f"{A}\n{B}\n{MARKUP}"
    for shown in (
        results.edit(actions, MARKUP, results.OWN_EXAMPLES, A, B, 1),
        results.reconstruct(actions, A, False),
        results.vary(actions, MARKUP, 1, 0),
        results.sample(actions, 1, 0),
        results.interpolate(actions, MARKUP, B, 2, "gradual", 0),
        results.analogy(actions, MARKUP, A, B),
        results.search(actions, A, lines),
        results.draw_map(actions, lines),
        markup.heading(MARKUP, "word"),
        markup.table([MARKUP], []),
        markup.error(MARKUP),
    ):
        assert "&lt;" in shown and "<i>" not in shown
