"""Label-conditional generation and transfer, on the built-in grammar, where a sentence's label can be read off."""

import json
import random
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import mean

import pytest
import torch
from mock_hub import MockHub
from sacrebleu import BLEU
from tiny import CORPUS, SENTENCES

from optimus_hf import LatentSpace
from optimus_hf.evaluation.diversity import self_bleu
from optimus_hf.tasks import LabelConditional, label_generators
from optimus_hf.tasks.label_files import LABEL_FILES, SETTINGS_NAME, TENSORS_NAME
from optimus_hf.tasks.label_generators import SPREAD, LabelGAN, LabelPrior
from optimus_hf.tasks.rewriting import FollowSource

ROOT = Path(__file__).parents[2]
PLACES = ("beach", "kitchen", "river")
ROWS = random.Random(0).sample([(text, place) for text in CORPUS for place in PLACES if place in text], 400)
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
ELSEWHERE = [text for text, place in ROWS if place != "river"][:30]
LONG = "A dog sleeps and " * 30


def share(sentences, word):
    return mean(word in sentence for sentence in sentences)


def write(path, rows, header="text\tlabel"):
    path.write_text("\n".join([header, *map("\t".join, rows)]))
    return path


@pytest.fixture(scope="module")
def model(space):
    return LabelConditional.fit(TEXTS, LABELS, space)


@pytest.fixture
def folder(model, tmp_path):
    model.save_pretrained(tmp_path / "labelled")
    return tmp_path / "labelled"


def test_samples_have_their_label_and_follow_the_seed(model):
    assert model.labels == list(PLACES)
    for place in PLACES:
        written = model.sample(40, label=place, seed=0)
        assert share(written, place) >= 0.9 and len(set(written)) > 25
    assert written == model.sample(40, label=place, seed=0) != model.sample(40, label=place, seed=1)


def test_more_candidates_give_latents_that_are_more_clearly_of_the_label(model):
    margins = []
    for candidates in (1, 5):
        margins.append(model._margins(model._draw(0, candidates, 50, torch.Generator().manual_seed(0)), 0))
    assert (margins[1] >= margins[0]).all() and (margins[1] > margins[0]).sum() > 25


def test_a_sentence_without_its_label_is_drawn_again(model, monkeypatch):
    latents = model.space.encode([next(text for text in TEXTS if place in text) for place in PLACES])
    draws = iter([latents.clone(), latents[[0, 1, 2]][[1, 1, 2]], latents[[2, 2, 2]], latents.clone()])
    monkeypatch.setattr(model, "_draw", lambda *_: next(draws))
    assert share(model.sample(3, label="river"), "river") == 1
    assert share(model.sample(3, label="river", candidates=1), "river") == pytest.approx(1 / 3)


def test_the_gan_learns_the_labels_and_survives_saving(space, tmp_path, monkeypatch):
    monkeypatch.setattr(label_generators, "GAN_STEPS", 400)
    with torch.no_grad():
        gan = LabelConditional.fit(TEXTS, LABELS, space, method="gan")
    gan.save_pretrained(tmp_path)
    reloaded = LabelConditional.from_pretrained(tmp_path, device="cpu")
    assert isinstance(reloaded._generator, LabelGAN)
    for place in PLACES:
        written = gan.sample(30, label=place, seed=0, candidates=1)
        assert share(written, place) >= 0.8 and len(set(written)) > 5
        assert written == reloaded.sample(30, label=place, seed=0, candidates=1)


def test_the_prior_has_each_labels_mean_and_the_shrunken_pooled_covariance():
    offsets = torch.tensor([[2.0, 1.0], [-2.0, -1.0], [0.0, 1.0], [0.0, -1.0]])  # too few for a second component
    centres = torch.tensor([[10.0, 0.0], [0.0, -10.0]])
    prior = LabelPrior.fit(torch.cat([centre + offsets for centre in centres]), torch.arange(2).repeat_interleave(4))
    torch.manual_seed(0)
    for label, centre in enumerate(centres):
        drawn = prior.sample(label, 50_000)
        torch.testing.assert_close(drawn.mean(0), centre, atol=0.03, rtol=0)
        torch.testing.assert_close(drawn.T.cov(), SPREAD**2 * torch.tensor([[2.0, 1.0], [1.0, 1.0]]), atol=0.04, rtol=0)


def test_transfer_changes_the_label_and_keeps_the_rest(model):
    written = model.transfer(ELSEWHERE, to="river")
    assert share(written, "river") >= 0.9
    assert mean(new.split()[:3] == old.split()[:3] for new, old in zip(written, ELSEWHERE, strict=True)) >= 0.7
    assert share(model.transfer(ELSEWHERE, to="river", strength=0.2), "river") <= 0.2
    assert model.transfer(ELSEWHERE, to="river", strength=0) == model.space.reconstruct(ELSEWHERE, refine=True)
    new = "A girl sang in the beach."
    for strength in (0, 1e-6):
        assert model.transfer(new, "river", strength) == [new] != model.transfer(new, "river", strength, refine=False)
    assert model.transfer(ELSEWHERE[0], to="river") == written[:1]
    assert model.transfer([], to="river") == []


def test_transfer_takes_longer_steps_until_the_label_changes(model, monkeypatch):
    monkeypatch.setattr("optimus_hf.tasks.label_conditional._STEPS", (0.1, 1.0, 50.0))
    directions = model._means[2] - model._means[[PLACES.index(text.split()[-1][:-1]) for text in ELSEWHERE]]
    _, moves = model._search(ELSEWHERE, model.space.encode(ELSEWHERE), directions, 2)
    assert (moves.norm(dim=1) / directions.norm(dim=1)).median() == 1


def test_the_bonus_goes_once_to_each_token_that_continues_a_rows_own_source():
    sources, mask = torch.tensor([[0, 1, 2, 1, 3], [0, 1, 4, 1, 2]]), torch.tensor([[1] * 5, [1, 1, 1, 0, 0]])
    written = torch.tensor([[0, 4, 4, 1], [0, 1, 2, 1], [0, 3, 3, 1], [0, 3, 3, 3]])  # two beams for each source
    scores = FollowSource(sources, mask, 3.0)(written, torch.ones(4, 5))
    assert scores.tolist() == [[1, 1, 4, 4, 1], [1, 1, 1, 4, 1], [1, 1, 1, 1, 4], [1] * 5]


def test_transfer_keeps_wording_that_the_latent_has_lost(model, monkeypatch):
    def kept():
        written = model.transfer(ELSEWHERE, to="river")
        return mean(new.split()[:3] == old.split()[:3] for new, old in zip(written, ELSEWHERE, strict=True))

    encode, other = model.space.encode, model.space.encode(ELSEWHERE[::-1])

    def blurred(texts, **_):
        return (encode(texts) + other) / 2 if texts == ELSEWHERE else encode(texts)

    monkeypatch.setattr(model.space, "encode", blurred)
    with_bonus = kept()
    monkeypatch.setattr("optimus_hf.tasks.label_conditional._BONUS", 0.0)
    assert with_bonus > kept() + 0.1


def test_a_rare_label_is_learned_too(space):
    rare, common = ([text for text, own in ROWS if own == place] for place in ("river", "beach"))
    model = LabelConditional.fit(rare[:5] + common, [1.0] * 5 + [0.0] * len(common), space)
    assert model._margins(model._means[1:], 1) > 0 and model._margins(model._means[:1], 0) > 0
    assert model.labels == ["0", "1"] and share(model.sample(20, label=1, seed=0), "river") >= 0.8


def test_transfer_takes_decoding_options_and_keeps_its_order_across_batches(model, monkeypatch):
    whole = model.transfer(ELSEWHERE[:5], "river", num_beams=2)
    assert share(whole, "river") == 1
    monkeypatch.setattr(model.space, "batch_size", 2)
    assert model.transfer(ELSEWHERE[:5], "river", num_beams=2, num_return_sequences=2)[::2] == whole
    first, again, other = (model.transfer(ELSEWHERE[:2], "river", temperature=5, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_fit_caps_what_it_encodes_and_leaves_the_model_alone(space, monkeypatch, caplog):
    before, state = {name: each.clone() for name, each in space.model.state_dict().items()}, torch.get_rng_state()
    encoded, encode = [], space.posterior
    monkeypatch.setattr(space, "posterior", lambda texts: encoded.extend(texts) or encode(texts))
    with caplog.at_level("INFO", "optimus_hf"):
        fitted = LabelConditional.fit(TEXTS, LABELS, space, max_sentences=30)
    assert [share(encoded, place) * len(encoded) for place in PLACES] == [10, 10, 10]
    assert "30 of the 400" in caplog.text and sum(fitted.counts.values()) == 400
    torch.testing.assert_close(dict(space.model.state_dict()), before, atol=0, rtol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_a_few_rows_with_numbers_for_labels_are_enough(shipped, caplog):
    texts = [*[text for text in TEXTS if "river" in text][:3], *[ELSEWHERE[0]] * 20, LONG]
    fitted = LabelConditional.fit(texts, torch.tensor([1] * 3 + [0] * 21))
    assert fitted.counts == {"0": 21, "1": 3} and "1 sentence(s) are left out" in caplog.text
    assert share(fitted.sample(10, label=1, seed=0), "river") >= 0.8


@pytest.mark.parametrize(
    ("texts", "labels", "options", "message"),
    [
        (TEXTS[:3], ["a", "a", "lone"], {}, "too few examples: 'lone'"),
        ([*TEXTS[:3], LONG], ["a", "a", "long", "long"], {}, "too few examples within .* 'long'"),
        (TEXTS[:3], ["a"] * 3, {}, "Two or more labels"),
        ([], [], {}, "Two or more labels"),
        (TEXTS[:3], ["a", None, "b"], {}, "Row 2 has no label"),
        (TEXTS, LABELS[1:], {}, "399 labels"),
        (TEXTS, LABELS, {"method": "flow"}, "prior, gan"),
        (TEXTS, LABELS, {"max_sentences": 5}, "max_sentences .* at least 6"),
        (TEXTS, LABELS, {"model": 3}, "must be a LatentSpace"),
    ],
)
def test_fit_names_what_is_wrong(space, texts, labels, options, message):
    with pytest.raises(ValueError, match=message):
        LabelConditional.fit(texts, labels, **{"model": space, **options})


def test_an_lstm_takes_labels_and_models_without_a_sentence_latent_do_not(build_any, tmp_path):
    fitted = LabelConditional.fit(TEXTS[:40], LABELS[:40], LatentSpace(*build_any("lstm")[:2]))
    fitted.save_pretrained(tmp_path)
    options = {"label": "river", "seed": 0, "max_new_tokens": 4}
    assert LabelConditional.from_pretrained(tmp_path, device="cpu").sample(3, **options) == fitted.sample(3, **options)
    for built, message in ((build_any("cvae"), "CVAE"), (build_any("lstm", use_latent=False), "no latent")):
        with pytest.raises(ValueError, match=message):
            LabelConditional.fit(TEXTS, LABELS, LatentSpace(*built[:2]))


@pytest.mark.parametrize("delta", [False, True])
def test_a_moved_folder_opens_with_its_labels_and_as_a_plain_model(model, tmp_path, delta):
    model.save_pretrained(tmp_path / "here", delta=delta)
    folder = (tmp_path / "here").rename(tmp_path / "there")
    reloaded = LabelConditional.from_pretrained(folder, device="cpu")
    assert reloaded.counts == model.counts
    assert reloaded.sample(5, label="beach", seed=0) == model.sample(5, label="beach", seed=0)
    assert LatentSpace.from_pretrained(folder, device="cpu").sample(5, seed=0) == model.space.sample(5, seed=0)


def test_labels_are_never_paired_with_other_weights(folder):
    model = LabelConditional.from_pretrained(folder, device="cpu")
    with torch.no_grad():
        for weight in model.space.model.encoder.parameters():
            weight.add_(torch.randn_like(weight))
    with pytest.raises(ValueError, match="has changed since"):
        model.save_pretrained(folder)
    for delta in (False, True):
        model.space.save_pretrained(folder, delta=delta)
        with pytest.raises(ValueError, match="learned on other weights"):
            LabelConditional.from_pretrained(folder)


def test_a_newer_or_damaged_folder_is_refused(folder):
    settings = json.loads((folder / SETTINGS_NAME).read_text())
    for change, message in (
        ({"format_version": 2}, "newer"),
        ({"method": "?"}, "damaged"),
        ({"counts": {}}, "damaged"),
    ):
        (folder / SETTINGS_NAME).write_text(json.dumps(settings | change))
        with pytest.raises(ValueError, match=message):
            LabelConditional.from_pretrained(folder)
    (folder / SETTINGS_NAME).write_text(json.dumps(settings))
    for spoil in (lambda path: path.write_bytes(b"cut"), Path.unlink):
        spoil(folder / TENSORS_NAME)
        with pytest.raises(ValueError, match="missing or damaged"):
            LabelConditional.from_pretrained(folder)


def test_the_commands_learn_sample_and_transfer(cli, shipped, model, tmp_path):
    file, folder = write(tmp_path / "rows.tsv", [*ROWS, (CORPUS[0], "")]), tmp_path / "out"
    status, out, error = cli("condition", file, "--output-dir", folder, "--json")
    assert (status, json.loads(out)) == (0, {place: LABELS.count(place) for place in PLACES})
    assert "1 row(s) without a label are left out" in error
    _, out, _ = cli("sample", "--model", folder, "--label", "beach", "-n", 6, "--seed", 3, "--json")
    assert json.loads(out) == model.sample(6, label="beach", seed=3)
    transfer = "transfer", *ELSEWHERE[:4], "--model", folder, "--to", "river"
    assert json.loads(cli(*transfer, "--json")[1]) == model.transfer(ELSEWHERE[:4], "river")
    assert cli(*transfer, "--strength", 0)[1] == cli("reconstruct", *ELSEWHERE[:4], "--model", folder)[1] != ""
    cli(*transfer, "--output", tmp_path / "out.csv")
    assert "river" in (tmp_path / "out.csv").read_text("utf-8")

    write(file, [(text, "one" if text.startswith("A ") else "two") for text in TEXTS[:40]])
    assert cli("condition", file, "--model", folder, "--output-dir", folder, "--overwrite")[0] == 0
    assert LabelConditional.from_pretrained(folder).labels == ["one", "two"]


def test_the_commands_name_what_is_wrong(cli, shipped, folder, tmp_path):
    plain = write(tmp_path / "plain.txt", [[text] for text in TEXTS[:5]], TEXTS[5])
    rare, new = write(tmp_path / "rare.tsv", [*ROWS, (CORPUS[0], "lone")]), tmp_path / "new"
    for argv, message in (
        (("condition", plain, "--output-dir", new), "plain.txt has no label column"),
        (("condition", rare, "--output-dir", new), "too few examples: 'lone'"),
        (("condition", rare, "--output-dir", folder), "--overwrite"),
        (("sample", "--label", "moon", "--model", folder), "no label 'moon'. Choose one of the model's: 'beach'"),
        (("sample", "--label", "beach"), "general-english knows no labels"),
        (("sample", "--label", "beach", "--prior", "standard", "--model", folder), "--prior"),
        (("transfer", TEXTS[0], "--to", "moon", "--model", folder), "no label 'moon'"),
        (("transfer", TEXTS[0], "--to", "beach"), "optimus-hf condition"),
        (("transfer", TEXTS[0], "--to", "beach", "--strength", "nan", "--model", folder), "--strength"),
    ):
        status, out, error = cli(*argv)
        assert (status, out) == (2, "") and message in error
    assert not new.exists()


def test_commands_that_replace_a_model_remove_its_labels(cli, trained, folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    file = write(tmp_path / "rows.txt", [[text] for text in SENTENCES[:4]], SENTENCES[4])
    for place, argv in (
        (folder, ("export", folder)),
        (other, ("train", file, "--output-dir", other, "--max-steps", 1, "--prior-components", 0)),
    ):
        status, _, error = cli(*argv, "--model", trained, "--overwrite")
        assert status == 0 and "went with the replaced model" in error
        assert not any((place / name).exists() for name in LABEL_FILES)


def test_the_example_learns_and_does_not_overwrite(shipped, tmp_path, monkeypatch, capsys):
    script = str(ROOT / "examples/tasks/run_labels.py")
    argv = script, write(tmp_path / "rows.tsv", ROWS), "--output-dir", tmp_path / "out"
    monkeypatch.setattr(sys, "argv", list(map(str, argv)))
    runpy.run_path(script, run_name="__main__")
    lines = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    for kind in ("new", "rewritten"):
        assert sum(label in text for found, label, text, *_ in lines if found == kind) >= 13  # of 15
    with pytest.raises(SystemExit):
        runpy.run_path(script, run_name="__main__")
    assert "not an empty folder" in capsys.readouterr().err


def test_the_benchmarks_metrics_are_sacrebleus():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/tasks/labels_yelp.py"))
    ours, theirs = SENTENCES[:20], TEXTS[:30]
    expected = BLEU(tokenize="none", smooth_method="none").corpus_score(ours, [[each] * len(ours) for each in theirs])
    assert 0 < benchmark["bleu_against_all"](ours, theirs) == pytest.approx(expected.score / 100)
    plain = [text.lower().rstrip(".") for text in theirs]
    assert 0 < benchmark["self_bleu_as_spaced"](plain) == pytest.approx(self_bleu(plain) / 100)
    assert benchmark["as_corpus"]("It`s bad, I didn't  go.") == "it 's bad , i did n't go ."


HUB_SESSION = """
import json, sys
from optimus_hf.tasks import LabelConditional
model = LabelConditional.from_pretrained(sys.argv[1], device="cpu")
model.push_to_hub("me/labelled")
print(json.dumps(LabelConditional.from_pretrained("me/labelled", device="cpu").sample(3, label="river", seed=0)))
next(model.space.model.encoder.parameters()).data += 1
model.space.push_to_hub("me/labelled")
LabelConditional.from_pretrained("me/labelled")
"""


@pytest.mark.slow
def test_labels_travel_through_the_hub_with_their_own_weights_only(model, folder, tmp_path):
    with MockHub() as hub:
        argv, environment = (sys.executable, "-c", HUB_SESSION, folder), hub.environment(tmp_path / "home")
        done = subprocess.run(argv, cwd=ROOT, env=environment, capture_output=True, text=True)
        hub.shutdown()
    assert "learned on other weights" in done.stderr
    assert json.loads(done.stdout) == model.sample(3, label="river", seed=0)
