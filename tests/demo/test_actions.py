import shutil
import socket

import pytest
import torch
from tiny import CORPUS

from optimus_hf import LatentSpace
from optimus_hf.demo.actions import Actions
from optimus_hf.demo.examples import PAIRS
from optimus_hf.demo.sentence_map import GAP, points_of

A, B = CORPUS[0], CORPUS[-1]


@pytest.mark.parametrize("method", ["gradual", "linear", "spherical"])
def test_the_slider_passes_through_the_path(space, method):
    actions, path = Actions(space), space.interpolate(A, B, 5, method)
    assert [actions.blend(A, B, step / 4, 5, method) for step in range(5)] == path
    assert actions.blend(A, B, 0.51, 5, method) == path[2] or method != "gradual"
    assert actions.interpolate(A, B, 5, method) == "\n".join(path)


def test_the_slider_finds_what_lies_between_a_lines_steps(space):
    assert Actions(space).blend(A, B, 0.5, 2, "linear") == space.interpolate(A, B, 3, "linear")[1]


def test_a_reconstruction_shows_its_changes(space):
    actions, new = Actions(space), "A girl sang in the beach."
    assert "[" in actions.changes(new, actions.reconstruct(new))
    assert "exactly" in actions.changes(new, actions.reconstruct(new, True))


def test_a_model_is_named_without_its_folders(space, trained, build, tmp_path, monkeypatch):
    assert Actions(space).model_name == trained.name
    assert Actions(LatentSpace(*build())).model_name == "an unsaved OptimusForVAE"
    assert Actions(LatentSpace.from_pretrained("english-verbs")).model_name == "english-verbs"
    shutil.copytree(trained, tmp_path / "runs/mine")
    monkeypatch.chdir(tmp_path)
    assert Actions(LatentSpace.from_pretrained("runs/mine")).model_name == "mine"


def test_presets_are_the_saved_directions_or_come_from_example_pairs(space, monkeypatch):
    actions = Actions(space)
    assert actions.edit_by_name(f"{A}\n\n{B}", "past").split("\n") == space.edit(
        [A, B], space.direction(*PAIRS["past"])
    )
    monkeypatch.setattr(LatentSpace, "directions", ["question"])
    monkeypatch.setattr(LatentSpace, "edit", lambda self, texts, *how: [repr(how)])
    actions = Actions(space)
    assert (actions.edits, actions.edit_by_name(A, "question")) == (["question"], "('question', 1.0)")


def test_a_cvae_of_another_alphabet_starts_with_its_own_words(build_any):
    space = LatentSpace(*build_any("cvae")[:2])
    assert Actions(space).example_words() == space.sample(9, 0, condition=space.conditions[0])


@pytest.mark.parametrize("distinct", [2, 5, 40])
def test_no_point_of_a_map_covers_another(distinct):
    vectors = torch.randn(distinct, 16, generator=torch.Generator().manual_seed(0))[torch.arange(40) % distinct]
    points = points_of(torch.nn.functional.normalize(vectors), CORPUS[:40])
    places = torch.tensor([[point["x"], point["y"]] for point in points])
    assert torch.pdist(places).min() > 0.99 * GAP and 0 <= places.min() <= places.max() <= 1
    assert all(row not in point["nearest"] for row, point in enumerate(points))
    assert distinct == 40 or all(other % distinct == 0 for other in points[0]["nearest"])


@pytest.mark.parametrize(
    ("action", "values", "message"),
    [
        ("reconstruct", [" "], "empty"),
        ("reconstruct", [None], "empty"),
        ("reconstruct", ["dog " * 10**6], "too long"),
        ("reconstruct", ["a\n" * 41], "41 lines"),
        ("interpolate", [A, B, 10**9], "Steps"),
        ("interpolate", [A, B, 2.5], "Steps"),
        ("interpolate", [A, B, 7, "cubic"], "Method"),
        ("reconstruct", [A, 10**4], "Refine"),
        ("changes", [A, "dog " * 10**6], "not a reconstruction"),
        ("blend", [A, B, float("nan")], "Position"),
        ("analogy", [A, B, ""], "C is empty"),
        ("edit", [A, "", B, 1], "Without the attribute takes 1 to 40"),
        ("edit", [A, A, B, 1e9], "Strength"),
        ("edit_by_name", [A, "louder"], "one of past"),
        ("vary", [A, 11], "Variations"),
        ("vary", [A, 3, 0.5], "seed"),
        ("conjugate", [", ", "base"], "1 to 40 words"),
        ("sample", [10**6, 0], "Sentences"),
        ("sample", [1, -1], "seed"),
        ("search", ["", A], "query is empty"),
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
