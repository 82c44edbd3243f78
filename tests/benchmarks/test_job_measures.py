"""The measures of `benchmarks.jobs` can fail. Its runs need real data and judges."""

from types import SimpleNamespace

import pytest

from benchmarks.jobs.edits import on_prose


def test_a_lost_name_or_number_is_counted():
    edits = {
        "The fee is 4.50 in the city.": "Is the fee 4.50 in the city?",
        "Omar is here.": "Is omar here?",
        "She pays 4.50 now.": "She pays 4.5 now.",
        "We saw Oslo twice.": "We saw Oslo twice.",
    }
    space = SimpleNamespace(directions=["any"], edit=lambda texts, _: [edits[text] for text in texts])
    assert on_prose(space, list(edits)) == {"any": {"changed": 0.75, "kept": pytest.approx(1 / 3)}}


def test_a_usable_variation_changes_two_words_and_no_number():
    pytest.importorskip("sentence_transformers")
    from benchmarks.jobs.variations import differs_enough

    others = "Purchase 3 large boxes.", "Purchase 3 big boxes!", "Purchase 4 large boxes.", "Big boxes, buy 3."
    assert [differs_enough("Buy 3 big boxes.", other) for other in others] == [True, False, False, False]
