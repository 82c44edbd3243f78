"""What a model cannot compute or read is said, and the same text has one vector."""

import unicodedata

import pytest
import torch
from tiny import CORPUS

from optimus_hf import LatentSpace, load_sentences
from optimus_hf.tasks import SentenceClassifier

TEXT = CORPUS[0]


def spoil(module):
    with torch.no_grad():
        next(module.parameters()).fill_(torch.nan)


@pytest.mark.parametrize("architecture", ["optimus", "lstm", "cvae"])
def test_nan_weights_raise(build_any, architecture):
    model, processor, _ = build_any(architecture)
    space, text = LatentSpace(model, processor), "balk" if architecture == "cvae" else TEXT
    latent = space.encode(text)
    spoil(model.encoder), spoil(model.decoder)
    for call in (
        lambda: space.encode(text),
        lambda: space.posterior(text),
        lambda: space.score(text, latent),
        lambda: space.decode(latent),
        lambda: space.sample(1, temperature=1.0),
        lambda: space.decode(latent, num_beams=2),
    ):
        with pytest.raises(ValueError, match="not finite"):
            call()


def test_the_command_and_a_classifier_refuse_nan_weights(cli, trained, monkeypatch):
    space, classifier = LatentSpace.from_pretrained(trained), SentenceClassifier.from_pretrained(trained)
    spoil(space.model.encoder), spoil(classifier.model.encoder)
    monkeypatch.setattr(LatentSpace, "from_pretrained", lambda *_, **__: space)
    status, printed, said = cli("encode", TEXT)
    assert (status, printed) == (2, "") and "not finite" in said
    with pytest.raises(ValueError, match="not finite"):
        classifier.features(TEXT)


def test_a_huge_latent_raises(space):
    for call in (space.decode, lambda latent: space.score(TEXT, latent)):
        with pytest.raises(ValueError, match="too large"):
            call(torch.full((space.latent_size,), 1e30))


def test_text_that_the_encoder_cannot_read_is_named(space, trained, caplog):
    texts, classifier = [TEXT, "A dog 😀", "A dog 狗"], SentenceClassifier.from_pretrained(trained)
    space.encode(TEXT)
    assert not caplog.text
    for call in (space.encode, space.posterior, space.reconstruct, classifier.features):
        caplog.clear()
        call(texts)
        assert "'😀', '狗', in 2 of the 3 sentences" in caplog.text


def test_a_wording_tells_such_text_apart(build, caplog):
    space = LatentSpace(*build(learned_size=8, wording_tokens=16))
    happy, sad = space.encode(["A dog 😀", "A dog 😭"])
    assert not torch.equal(happy, sad) and not caplog.text
    space.direction(["A dog 😀"], ["A dog 😭"])
    assert "'😀', '😭'" in caplog.text


def test_an_lstm_names_its_unknown_words_when_it_scores(build_any, caplog):
    LatentSpace(*build_any("lstm")[:2]).score("A zebra sleeps.", torch.zeros(8))
    assert "'zebra'" in caplog.text


@pytest.mark.parametrize(
    "typed", ["A  café   dog.", "\ufeffA café\u00a0dog. ", unicodedata.normalize("NFD", "A café dog.")]
)
def test_a_string_is_read_as_a_files_line_is(build, tmp_path, typed):
    (tmp_path / "one.txt").write_text(typed, "utf-8")
    space = LatentSpace(*build("roberta", learned_size=8, wording_tokens=16))
    assert list(load_sentences(tmp_path / "one.txt")["text"]) == space.reconstruct(typed) == ["A café dog."]
    assert torch.equal(space.encode(typed), space.encode("A café dog."))


@pytest.mark.parametrize("flag", ["--latent-size", "--learned-size", "--memory-slots", "--lora-rank"])
def test_a_huge_size_is_refused(cli, backbone, tmp_path, flag):
    names = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    status, _, said = cli("train", *names, flag, 10**12, "--output-dir", tmp_path)
    assert status == 2 and flag[2:].replace("-", "_") in said


def test_running_out_of_memory_is_a_message(cli, trained, monkeypatch):
    monkeypatch.setattr(LatentSpace, "encode", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    status, _, said = cli("encode", TEXT, "--model", trained)
    assert status == 1 and "Out of memory" in said
