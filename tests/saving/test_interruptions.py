"""However a save ends, what opens is the whole old thing or the whole new one, and the user's files are untouched."""

import json
import shutil
import threading
from contextlib import suppress
from functools import partial

import pytest
import torch
from mishaps import contents, full_disk, kills, restore
from tiny import CORPUS, SENTENCES, assert_same_weights, save_original
from transformers import AutoModel, AutoProcessor, AutoTokenizer

from optimus_hf import LatentSpace, OptimusProcessor
from optimus_hf.tasks import LabelConditional, Responder, SentenceClassifier
from optimus_hf.tasks.dialogue.modeling import OptimusForDialogue

MINE = {"notes.txt": b"mine", "encoder_tokenizer/notes.txt": b"mine too", "my.safetensors": b"and mine"}
LABELS = ["a", "b"] * 4
WAYS = (
    *("model", "sharded", "delta", "processor", "space", "another architecture", "trainer", "labels"),
    *("classifier", "dialogue", "train", "export", "convert", "condition"),
)


@pytest.fixture(scope="module")
def spaces(build):
    """Two models that have no file in common."""
    return LatentSpace(*build(), quiet=True), LatentSpace(*build("roberta", "llama", latent_size=6), quiet=True)


@pytest.fixture
def command(cli):
    def command(*argv):
        status, _, error = cli(*argv)
        if status:
            raise OSError(error)

    return command


@pytest.fixture
def scene(request, spaces, build_any, backbone, make_trainer, command, tmp_path):
    """A folder that holds an old thing and the user's files, a call that saves a new thing there, and its loader."""
    way, (old, new), folder, source = request.param, spaces, tmp_path / "folder", tmp_path / "source"
    load, overwrite = LatentSpace.from_pretrained, ("--model", source, "--overwrite")
    new.save_pretrained(source)
    if way in ("model", "sharded", "delta"):
        options = {"sharded": {"max_shard_size": "100KB"}, "delta": {"delta": True}}.get(way, {})
        save, load = partial(new.model.save_pretrained, folder, **options), AutoModel.from_pretrained
    elif way == "processor":
        save, load = partial(new.processor.save_pretrained, folder), AutoProcessor.from_pretrained
    elif way == "space":
        save = partial(new.save_pretrained, folder)
    elif way == "another architecture":
        save = partial(LatentSpace(*build_any("lstm")[:2]).save_pretrained, folder)
    elif way == "trainer":
        save = partial(make_trainer(new.model, new.processor).save_model, str(folder))
    elif way == "labels":
        old, new = (LabelConditional.fit(SENTENCES[:8], LABELS, space) for space in spaces)
        save, load = partial(new.save_pretrained, folder), LabelConditional.from_pretrained
    elif way == "classifier":
        old.save_pretrained(tmp_path / "vae")
        old, new = map(SentenceClassifier.from_pretrained, (tmp_path / "vae", source))
        save, load = partial(new.save_pretrained, folder), SentenceClassifier.from_pretrained
    elif way == "dialogue":
        old, new = (Responder(OptimusForDialogue.from_vae(space.model), space.processor) for space in spaces)
        save, load = partial(new.save_pretrained, folder), Responder.from_pretrained
    elif way == "train":
        (file := tmp_path / "in.txt").write_text("\n".join(SENTENCES))
        flags = "--max-steps", 1, "--save-strategy", "no", "--prior-components", 0
        save = partial(command, "train", file, "--output-dir", folder, *flags, *overwrite)
    elif way == "export":
        save = partial(command, "export", folder, *overwrite)
    elif way == "convert":
        original = save_original(backbone("bert"), backbone("gpt2"), tmp_path / "checkpoint-7")
        tokenizers = "--encoder-tokenizer", backbone("bert"), "--decoder-tokenizer", backbone("gpt2")
        save = partial(command, "convert", original, folder, *tokenizers, "--overwrite")
    else:
        rows = [json.dumps({"text": text, "label": label}) for text, label in zip(CORPUS, LABELS, strict=False)]
        (file := tmp_path / "in.jsonl").write_text("\n".join(rows))
        save = partial(command, "condition", file, "--output-dir", folder, *overwrite)
    old.save_pretrained(folder)
    (folder / "encoder_tokenizer").mkdir(exist_ok=True)
    for name, content in MINE.items():
        (folder / name).write_bytes(content)
    if way in ("train", "export"):
        (folder / "checkpoint-9").mkdir()
        for name in ("checkpoint-9/config.json", "checkpoint-9/trainer_state.json", "trainer_state.json"):
            (folder / name).write_text("{}")
    return folder, save, load


def visible(state):
    return {name: content for name, content in state.items() if not name.startswith(".")}


@pytest.mark.parametrize("scene", WAYS, indirect=True)
def test_a_kill_at_any_file_operation(scene, tmp_path):
    folder, save, load = scene
    old = contents(folder)
    with kills(folder) as states:
        save()
    new = contents(folder)
    assert new != old and new == visible(new) and MINE.items() <= new.items() and len(states) > 5
    # Of the states that differ only in hidden files, the first and the last are opened.
    views = [visible(state) for state in states]
    for index, state in enumerate(states):
        assert MINE.items() <= state.items()
        if not 0 < index < len(states) - 1 or not views[index - 1] == views[index] == views[index + 1]:
            load(left := restore(state, tmp_path / f"left-{index}"))
            assert visible(contents(left)) in (old, new), index


@pytest.mark.parametrize(
    "scene", [pytest.param(way, marks=[pytest.mark.slow] * (way == "train")) for way in WAYS], indirect=True
)
def test_a_full_disk_at_several_sizes(scene):
    folder, save, _ = scene
    old = contents(folder)
    save()
    sizes = sorted(len(content) for name, content in contents(folder).items() if content and content != old.get(name))
    shutil.rmtree(folder)
    restore(old, folder)
    for size in (sizes[0] // 2, sizes[len(sizes) // 2] - 1, sizes[-1] - 1):
        with pytest.raises(OSError, match="free space"), full_disk(size):
            save()
        assert contents(folder) == old, size


@pytest.fixture(scope="module")
def stopped(spaces, build_any, tmp_path_factory):
    """An LSTM's folder, an Optimus model's, and every state between them."""
    folder = tmp_path_factory.mktemp("stopped")
    LatentSpace(*build_any("lstm")[:2]).save_pretrained(folder)
    old = contents(folder)
    with kills(folder) as states:
        spaces[1].save_pretrained(folder)
    return old, contents(folder), states


@pytest.fixture
def half_moved(stopped):
    old, _, states = stopped
    return next(state for state in states if visible(state) != old)


def test_the_auto_classes_open_the_new_thing_whichever_comes_first(half_moved, spaces, tmp_path):
    model, processor = spaces[1].model, spaces[1].processor
    assert_same_weights(AutoModel.from_pretrained(restore(half_moved, tmp_path / "model")), model)
    assert isinstance(AutoProcessor.from_pretrained(restore(half_moved, tmp_path / "processor")), OptimusProcessor)
    assert AutoTokenizer.from_pretrained(restore(half_moved, tmp_path / "t")).vocab == processor.tokenizer.vocab


def test_a_kill_while_a_stopped_save_is_finished_or_discarded(stopped, spaces, tmp_path):
    old, new, states = stopped
    turn = next(index for index, state in enumerate(states) if visible(state) != old)
    for start, expected in ((turn - 1, old), (turn, new)):
        folder = restore(states[start], tmp_path / str(start))
        with kills(folder) as again, pytest.raises(OSError), full_disk(1):
            spaces[0].save_pretrained(folder)
        assert contents(folder) == expected
        for index, state in enumerate(again):
            AutoProcessor.from_pretrained(left := restore(state, tmp_path / f"{start}-{index}"))
            assert visible(contents(left)) == expected


def test_a_first_save_that_is_killed_leaves_nothing_or_all(spaces, tmp_path):
    with kills(tmp_path / "new") as states:
        spaces[0].save_pretrained(tmp_path / "new")
    for index, state in enumerate(states):
        with suppress(ValueError):
            LatentSpace.from_pretrained(left := restore(state, tmp_path / str(index)))
        assert visible(contents(left)) in ({}, contents(tmp_path / "new"))


def test_a_stopped_save_deletes_nothing_outside_its_folder(half_moved, tmp_path):
    (tmp_path / "outside.txt").write_text("mine")
    state = half_moved | {".optimus-saving/plan.json": b'["../outside.txt"]'}
    with pytest.raises(ValueError, match="outside the folder"):
        LatentSpace.from_pretrained(restore(state, tmp_path / "folder"))
    assert (tmp_path / "outside.txt").exists()


def test_saves_in_one_folder_take_turns(spaces, tmp_path):
    def save(space):
        for _ in range(3):
            space.save_pretrained(tmp_path)
            done.append(space)

    done, threads = [], [threading.Thread(target=save, args=[space]) for space in spaces]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    found = LatentSpace.from_pretrained(tmp_path, device="cpu")
    [saved] = [space for space in spaces if space.latent_size == found.latent_size]
    torch.testing.assert_close(found.encode(SENTENCES), saved.encode(SENTENCES))
    assert len(done) == 6 and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["vectors.npy", "rows.csv", "curves.svg"])
def test_an_output_file_is_replaced_only_by_a_whole_one(name, spaces, command, tmp_path):
    spaces[0].save_pretrained(run := tmp_path / "run")
    history = [{"step": step, "nll": 1.0, "kl": 1.0, "beta": 1.0, "loss": 2.0} for step in (1, 2)]
    (run / "trainer_state.json").write_text(json.dumps({"log_history": history}))
    argv = {
        "vectors.npy": ("encode", *SENTENCES[:4], "--model", run),
        "rows.csv": ("reconstruct", *SENTENCES[:4], "--model", run),
        "curves.svg": ("plot", "training", run),
    }[name]
    folder = restore({name: b"old"}, tmp_path / "results")
    save = partial(command, *argv, "--output", folder / name, "--overwrite")
    with kills(folder) as states:
        save()
    [new] = contents(folder).values()
    assert len(states) > 1 and {state[name] for state in states} <= {b"old", new}
    (folder / name).write_bytes(b"old")
    for size in (1, len(new) // 2, len(new) - 20):
        with pytest.raises(OSError, match="free space"), full_disk(size):
            save()
        assert contents(folder) == {name: b"old"}
