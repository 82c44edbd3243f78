import pytest

from optimus_hf.space.fidelity import changed_words, keeps_facts

SOURCE = "I didn't send $250 to Maria's two sons in Oslo."


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("didn't send", "did not mail", True),
        ("didn't send", "never sent", True),
        ("didn't send", "sent", False),
        ("250", "25.0", False),
        ("$", "€", False),
        ("two", "three", False),
        ("Maria's two sons in Oslo", "Oslo's two sons in Maria", False),
        ("Maria's", "the", False),
        ("I ", "We ", False),
    ],
)
def test_facts(old, new, kept):
    assert keeps_facts(SOURCE, SOURCE.replace(old, new)) == kept


def test_case_order_and_marks_are_no_change():
    assert changed_words("The dog ran home.", "home, the DOG ran!") == 0
    assert changed_words("The dog ran home.", "A dog went back home.") == 3


def test_a_model_with_no_rewriter_checks_its_neighbours(space, caplog, monkeypatch):
    source = "Two girls sing in the garden."
    drawn = [source, "A girl sings in the garden.", "Two girls sang in the garden.", "Two girls sang in the kitchen."]
    monkeypatch.setattr("optimus_hf.space.runner.Runner.decode_near", lambda *_, **__: drawn * 2)
    monkeypatch.setattr("optimus_hf.space.variation._ALIKE", -1)
    assert space.vary(source, 2, seed=0, refine=False) == drawn[3:] and "Only 1 of the 2" in caplog.text
