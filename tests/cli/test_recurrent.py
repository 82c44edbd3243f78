import json

import pytest
from tiny import SENTENCES, VERBS

from optimus_hf import LatentSpace

SMALL = "--max-steps", 3, "--hidden-size", 16, "--embedding-size", 16, "--bf16", "false"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "verbs.txt").write_text("\n".join(map(" ".join, VERBS)))
    (tmp_path / "text.txt").write_text("\n".join(SENTENCES))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_cvae_from_training_to_conjugating(cli, recipe):
    argv = "train", "verbs.txt", "--eval-file", "verbs.txt", "--json"
    status, printed, error = cli(*argv, "--architecture", "cvae", "--recipe", recipe, "--output-dir", "m", *SMALL)
    assert status == 0 and f"{(16 if recipe == 'fast' else 4) * len(VERBS)} pair(s)" in error, error
    space, trained = LatentSpace.from_pretrained("m"), json.loads(printed)
    printed = cli("conjugate", "Talk", "plump", "--from", "third", "--to", "past", "--model", "m", "--json")[1]
    assert json.loads(printed) == space.conjugate(["Talk", "plump"], "third", "past")
    printed = cli("encode", "talked", "--condition", "past", "--model", "m", "--json")[1]
    assert (
        json.loads(printed) == space.encode(["talked"], condition="past").tolist() != space.encode(["talked"]).tolist()
    )
    assert cli("plot", "kl", "verbs.txt", "--model", "m")[0] == 0
    assert json.loads(cli("sample", "-n", 2, "--seed", 0, "--model", "m", "--json")[1]) == space.sample(2, seed=0)
    report = json.loads(cli("evaluate", "verbs.txt", "--train-file", "verbs.txt", "--model", "m", "--json")[1])
    assert report["conversion_bleu"] == pytest.approx(trained["eval_conversion_bleu"])
    assert report["kl"] == pytest.approx(trained["eval_kl"], rel=1e-4) and report["sampled_rows"] == 100
    status, _, error = cli(*argv, "--model", "m", "--pairs", "self", "--output-dir", "more", "--max-steps", 1)
    assert status == 0 and f"{4 * len(VERBS)} pair(s)" in error
    for bad, message in ((["talk", "--to", "future"], "--to must be one of"), (["wälk", "--to", "past"], "'w'")):
        status, _, error = cli("conjugate", *bad, "--model", "m")
        assert status == 2 and message in error


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--recipe", "paper"], {"latent_size": 13, "word_dropout": 0.38}),
        (["--no-use-latent", "--vocab-size", 12], {"use_latent": False, "vocab_size": 12}),
        (["--bn-gamma", 0.6, "--sampled-softmax", 10], {"mean_norm": "batch", "bn_learned_shift": True}),
        (["--contrastive", "ceae"], {"contrastive_weight": 0.006, "tie_word_embeddings": True}),
    ],
)
def test_an_lstm_takes_its_design_from_the_flags(cli, flags, expected):
    status, _, error = cli("train", "text.txt", "--architecture", "lstm", "--output-dir", "m", *SMALL, *flags)
    assert status == 0, error
    assert expected.items() <= LatentSpace.from_pretrained("m").model.config.to_dict().items()
    status, printed, _ = cli("evaluate", "text.txt", "--model", "m")
    assert status == 0 and ("Left out: kl" in printed) == ("ceae" in flags)


def test_a_learned_beta_is_free_of_the_recipes_ceiling_and_reports_a_miss(cli):
    argv = "train", "text.txt", "--architecture", "lstm", *SMALL, "--beta-schedule", "learned", "--target-kl", 1
    error = cli(*argv, "--output-dir", "a")[2]
    assert "learned beta up to 1," in error and "target_kl is 1. Train for longer" in error
    assert "Raise beta_max" in cli(*argv, "--beta-max", 1e-4, "--output-dir", "b")[2]


def test_a_model_with_no_kl_says_that_beta_does_nothing(cli, tmp_path):
    flags = "--architecture", "lstm", "--contrastive", "ceae", "--beta-max", 0.7
    assert "have no effect: --beta-max." in cli("train", "text.txt", *SMALL, *flags, "--output-dir", "m")[2]
    assert "beta_max" not in (tmp_path / "m/README.md").read_text("utf-8")


def test_an_lstm_takes_a_tokenizer_and_stays_tied_at_equal_sizes(cli, backbone):
    flags = "--tokenizer", backbone("bert"), "--hidden-size", 256, "--max-steps", 1
    assert cli("train", "text.txt", "--architecture", "lstm", "--output-dir", "m", *flags)[0] == 0
    space = LatentSpace.from_pretrained("m")
    assert space.processor.tokenizer.bos_token == "[CLS]" and space.model.config.tie_word_embeddings


def test_a_cure_replaces_the_fast_recipes_layer_norm(cli, backbone):
    names = "--encoder", backbone("bert"), "--decoder", backbone("gpt2")
    assert cli("train", "text.txt", *names, "--bn-target-kl", 32, "--max-steps", 1, "--output-dir", "m")[0] == 0
    assert LatentSpace.from_pretrained("m").model.posterior_head.scale == 0.5


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--architecture", "cvae"], "table of forms"),
        (["text.txt", "--word-dropout", 0.3], "--word-dropout applies to --architecture lstm, not optimus"),
        (["text.txt", "--architecture", "lstm", "--pairs", "any"], "--pairs applies to --architecture cvae"),
        (["text.txt", "--architecture", "lstm", "--encoder", "x"], "--encoder applies to --architecture optimus"),
        (["text.txt", "--architecture", "cvae"], "line 1"),
    ],
)
def test_flags_and_files_that_do_not_suit_are_refused(cli, tmp_path, argv, message):
    status, _, error = cli("train", *argv, "--output-dir", "m")
    assert status == 2 and message in error and not (tmp_path / "m").exists()
