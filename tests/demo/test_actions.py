import socket

import pytest
from tiny import CORPUS

from optimus_hf.demo.actions import Actions

A, B = CORPUS[0], CORPUS[-1]


@pytest.mark.parametrize("method", ["gradual", "linear", "spherical"])
def test_the_slider_passes_through_the_path(space, method):
    actions, path = Actions(space), space.interpolate(A, B, 5, method)
    assert [actions.blend(A, B, step / 4, 5, method) for step in range(5)] == path
    assert actions.interpolate(A, B, 5, method) == "\n".join(path)


def test_a_reconstruction_shows_its_changes(space):
    actions, new = Actions(space), "A girl sang in the beach."
    assert "[" in actions.changes(new, actions.reconstruct(new))
    assert "exactly" in actions.changes(new, actions.reconstruct(new, True))


def test_the_map_writes_each_sentence_as_text(space):
    sentences = [A, B, r"$\notmaths{$ dogs"]
    figure = Actions(space).map("\r\n\r\n".join(sentences))
    assert [text.get_text() for text in figure.axes[0].texts] == sentences
    figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("action", "values", "message"),
    [
        ("reconstruct", [" "], "empty"),
        ("reconstruct", [None], "empty"),
        ("reconstruct", ["dog " * 10**6], "too long"),
        ("interpolate", [A, B, 10**9], "Steps"),
        ("interpolate", [A, B, 2.5], "Steps"),
        ("interpolate", [A, B, 7, "cubic"], "Method"),
        ("reconstruct", [A, 10**4], "Refine"),
        ("changes", [A, "dog " * 10**6], "not a reconstruction"),
        ("blend", [A, B, float("nan")], "Position"),
        ("analogy", [A, B, ""], "C is empty"),
        ("edit", [A, "", B, 1], "Without the attribute takes 1 to 40"),
        ("edit", [A, A, B, 1e9], "Strength"),
        ("sample", [10**6, 0], "Sentences"),
        ("sample", [1, -1], "seed"),
        ("map", ["dog\n" * 10**4], "takes 3 to 40"),
    ],
)
def test_bad_input_is_refused_without_waiting_for_the_model(space, action, values, message):
    actions = Actions(space)
    actions._lock = None
    with pytest.raises(ValueError, match=message):
        getattr(actions, action)(*values)


def test_a_port_in_use_is_refused_before_the_model_is_read(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, error = cli("demo", "--port", taken.getsockname()[1], "--model", ".")
    assert status == 2 and "another --port" in error


def test_without_gradio_the_message_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr("optimus_hf.demo.server.find_spec", lambda name: None)
    status, _, error = cli("demo")
    assert status == 2 and '"demo" extra' in error
