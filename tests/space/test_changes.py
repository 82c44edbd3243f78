import pytest

from optimus_hf.space.changes import marked


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Send $250 to Maria.", "Send $250 to Maria."),
        ("Send $800 to Maria.", "Send $[800] to Maria."),
        ("Please send $250 to Maria!", "[Please send] $250 to Maria[!]"),
        ("Send $250.", "Send $250 […]."),
        ("Send $250  to Maria.", "Send $250  [to] Maria."),
        ("", "[…]"),
    ],
)
def test_changed_and_lost_words_are_marked(written, expected):
    assert marked("Send $250 to Maria.", written, "[", "]") == expected
