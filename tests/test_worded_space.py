"""What each call does with the two parts of a latent that has a wording."""

import json
import shutil

import numpy as np
import pytest
import torch
from tiny import CORPUS, SENTENCES

from optimus_hf import (
    LatentSpace,
    OptimusConfig,
    OptimusForSequenceClassification,
    OptimusForVAE,
    VAETrainer,
    VAETrainingArguments,
    evaluate_vae,
)
from optimus_hf.data.grammar import Factors
from optimus_hf.tasks import LabelConditional
from optimus_hf.tasks.dialogue.modeling import OptimusForDialogue

UNSEEN = ["Send $250 to Maria.", "Zoë rests 😀"]


@pytest.fixture(scope="module")
def plain(space):
    return LatentSpace(space.model, space.processor, quiet=True)


@pytest.fixture(scope="module")
def folder(space, tmp_path_factory):
    """The tiny trained VAE, given a wording. Only its editor trains, so `plain` is its learned part."""
    folder = tmp_path_factory.mktemp("worded")
    torch.manual_seed(0)
    model = OptimusForVAE(OptimusConfig(**space.model.config.to_dict() | {"latent_size": 214, "wording_tokens": 24}))
    model.load_state_dict(space.model.state_dict(), strict=False)
    model.requires_grad_(False).editor.requires_grad_(True)
    quiet = {"save_strategy": "no", "disable_tqdm": True, "use_cpu": True, "bf16": False, "show_reconstructions": 0}
    arguments = VAETrainingArguments(str(folder), max_steps=150, learning_rate=4e-3, **quiet)
    trainer = VAETrainer(model, arguments, train_dataset=CORPUS, processing_class=space.processor)
    trainer.train()
    model.prior.load_state_dict(space.model.prior.state_dict())
    trainer.save_model()
    return folder


@pytest.fixture(scope="module")
def worded(folder):
    return LatentSpace.from_pretrained(folder, device="cpu")


def in_tense(tense, subjects):
    return [Factors(subject, "singular", "sing", tense, "in the garden").text for subject in subjects]


def test_saved_vectors_give_their_sentences(worded, folder, cli, tmp_path):
    assert cli("encode", *UNSEEN, "--model", folder, "--output", tmp_path / "z.npy")[0] == 0
    z = np.load(tmp_path / "z.npy")
    assert z.shape == (2, worded.latent_size) and worded.decode(z.astype(np.float16)) == UNSEEN
    assert worded.encode(UNSEEN, refine=True).equal(worded.encode(UNSEEN))
    assert worded.score(UNSEEN, z).min() > -1e-3 > worded.score(UNSEEN[::-1], z).max()


def test_a_sentence_past_the_wording_is_never_cut_in_silence(worded, caplog):
    fits, long = (" ".join(["dog"] * words) for words in (24, 25))
    assert worded.reconstruct([fits]) == [fits] and not caplog.text
    for job in (worded.reconstruct, worded.vary, lambda text: worded.edit(text, torch.ones(worded.latent_size))):
        with pytest.raises(ValueError, match=r"too long.*takes 26"):
            job(long)
    assert worded.decode(worded.encode([long, fits], refine=True)) == [fits, fits]
    assert "1 of 2 sentences will come back changed" in caplog.text and "first 24 tokens" in caplog.text


def test_an_edit_moves_the_learned_part_and_keeps_the_wording(worded):
    examples, subjects = ["girl", "dog", "sailor"], ["baker", "child", "doctor", "pilot"]
    direction = worded.direction(in_tense("present", examples), in_tense("past", examples))
    assert direction[:32].all() and not direction[32:].any()
    sources, targets = in_tense("present", subjects), in_tense("past", subjects)
    assert worded.edit(sources, direction) == worded.decode(worded.encode(sources) + direction) == targets
    assert worded.edit(UNSEEN, direction, 0) == UNSEEN
    a, b = in_tense("present", examples)[0], in_tense("past", examples)[0]
    assert worded.analogy(a, b, sources[0]) == worded.edit(sources[0], worded.encode(b) - worded.encode(a))[0]
    assert worded.analogy(a, b, sources[0]) == targets[0]
    assert worded.analogy(a, a, UNSEEN[0]) == worded.vary(UNSEEN[0], 1, strength=0)[0] == UNSEEN[0]


def test_another_learned_part_is_not_ignored(worded):
    texts = CORPUS[::400]
    z = worded.encode(texts)
    z[:, :32] = z[:, :32].roll(1, 0)
    assert not any(map(str.__eq__, worded.decode(z), texts))


def test_with_a_blank_wording_it_is_the_plain_vae(worded, plain):
    texts = CORPUS[::900]
    assert worded.sample(8, seed=0) == plain.sample(8, seed=0)
    assert worded.sample(8, seed=0, prior="standard") == plain.sample(8, seed=0, prior="standard")
    assert worded.decode(worded.encode(texts).mean(0)) == plain.decode(plain.encode(texts).mean(0))
    ours, theirs = (each.interpolate(*texts[:2], steps=40, method="linear") for each in (worded, plain))
    assert ours[1:-1] == theirs[1:-1]


def test_a_mixture_of_wordings_gets_a_notice(worded, caplog):
    z = worded.encode(UNSEEN)
    worded.interpolate(*UNSEEN, method="spherical")
    worded.decode(torch.stack([z[0], worded._run.blank(z[1])]))
    assert "no one sentence" not in caplog.text
    worded.decode(torch.stack([z[0], z.mean(0)]))
    assert "1 of 2 vectors hold no one sentence's wording" in caplog.text


def test_a_gradual_path(worded):
    path = worded.interpolate(CORPUS[0], CORPUS[-1], 5)
    assert (path[0], path[-1], len(set(path))) == (CORPUS[0], CORPUS[-1], 5)


def test_the_report_pays_nothing_to_the_wording(worded, plain, folder, cli, tmp_path):
    ours, theirs = (evaluate_vae(each.model, each.processor, SENTENCES, samples=2) for each in (worded, plain))
    assert (ours["bleu"], ours["exact_match"], ours["latent_size"], ours["learned_size"]) == (100, 1, 214, 32)
    for name in ("bleu", "exact_match"):
        assert ours[f"{name}_without_wording"] == pytest.approx(theirs[name]) != ours[name]
    for name in ("nll", "kl", "reconstruction", "mutual_information", "active_units", "latent_gain"):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-4)
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES[:5]))
    printed = cli("evaluate", tmp_path / "in.txt", "--model", folder)[1]
    assert "bleu_without_wording" in printed and "not in the Optimus paper" in printed
    assert "Anyone who has a vector can read its text" in (folder / "README.md").read_text("utf-8")


def test_labels_are_learned_on_the_learned_part(worded, plain, tmp_path):
    texts = CORPUS[::7]
    labels = ["two" if text.startswith("Two") else "one" for text in texts]
    ours, theirs = (LabelConditional.fit(texts, labels, each) for each in (worded, plain))
    assert ours.sample(4, label="two", seed=0) == theirs.sample(4, label="two", seed=0)
    ours.save_pretrained(tmp_path)
    (written,) = LabelConditional.from_pretrained(tmp_path).transfer(in_tense("past", ["girl"]), "two")
    assert written.startswith("Two ") and written.endswith(" sang in the garden.")


def test_dialogue_and_classifiers_leave_the_wording_out(worded, plain, folder):
    dialogue = LatentSpace(OptimusForDialogue.from_vae(worded.model), worded.processor)
    torch.testing.assert_close(dialogue.encode(CORPUS[:3]), plain.encode(CORPUS[:3]))
    classifier = OptimusForSequenceClassification.from_pretrained(folder, num_labels=2)
    torch.testing.assert_close(classifier.encoder.state_dict(), plain.model.encoder.state_dict())


@pytest.fixture
def train(cli, backbone, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))

    def train(*flags, new=True):
        names = ["--encoder", backbone("bert"), "--decoder", backbone("gpt2")] * new
        run = "--max-steps", "2", "--prior-components", "0", "--bf16", "false", "--output-dir", tmp_path / "out"
        status, _, error = cli("train", tmp_path / "in.txt", *names, *run, *flags)
        config = json.loads((tmp_path / "out/config.json").read_text()) if not status else {}
        return (config.get("latent_size"), config.get("wording_tokens")), error

    return train


@pytest.mark.parametrize(
    ("flags", "design"),
    [
        ("", (1280, 127)),
        ("--latent-size 12", (12, 0)),
        ("--wording-tokens 0", (256, 0)),
        ("--learned-size 10 --wording-tokens 5", (56, 5)),
        ("--recipe paper", (32, 0)),
        ("--recipe paper --wording-tokens 5", (100, 5)),
        ("--latent-size 12 --wording-tokens 5", (None, None)),
    ],
)
def test_the_train_command_chooses_the_design(train, flags, design):
    found, error = train(*flags.split())
    assert found == design and ("makes a plain model" in error) == ("--latent-size" in flags)


def test_a_run_keeps_the_design_of_its_folder(train, folder, tmp_path):
    assert train("--wording-tokens", "0", "--save-steps", "1")[0] == (256, 0)
    shutil.rmtree(tmp_path / "out/checkpoint-2")
    settings = tmp_path / "out/checkpoint-1/config.json"  # as format 3 has it
    saved = {name: value for name, value in json.loads(settings.read_text()).items() if name != "wording_tokens"}
    settings.write_text(json.dumps(saved | {"format_version": 3}))
    design, error = train("--resume")
    assert design == (256, 0) and "Resuming from" in error
    assert "another design" in train("--resume", "--wording-tokens", "5")[1]
    assert train("--model", folder, "--overwrite", new=False)[0] == (214, 24)
