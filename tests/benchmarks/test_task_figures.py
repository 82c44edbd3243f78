"""The benchmarks of classification and of labels. The label is a sentence's tense, or its number."""

import json
import random
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from running import drawn, report_of, run, write
from sacrebleu import corpus_bleu
from sklearn.linear_model import LogisticRegression

from benchmarks.tasks import classification_few_labels, classification_glue, classification_maps, labels_yelp
from optimus_hf.data.grammar import NUMBERS, TENSES, all_factors
from optimus_hf.tasks import SentenceClassifier, label_generators

FACTORS = random.Random(0).sample(all_factors(), 1100)
TRAIN = [each for tense in TENSES for each in [each for each in FACTORS[100:] if each.tense == tense][:10]]
TEST = FACTORS[:40]


def texts(factors):
    return [each.text for each in factors]


def tenses(factors):
    return [each.tense for each in factors]


@pytest.fixture
def files(tmp_path):
    return [
        write(tmp_path / name, [("text", "label"), *zip(texts(rows), tenses(rows), strict=True)])
        for name, rows in {"train.tsv": TRAIN, "test.tsv": TEST}.items()
    ]


def accuracy(model, original, train=TRAIN, **options):
    classifier = SentenceClassifier.from_pretrained(model, original_encoder=original)
    classifier.fit(texts(train), tenses(train), **options)
    return fmean(map(str.__eq__, classifier.predict(texts(TEST)), tenses(TEST)))


def test_few_labels_with_every_label_is_the_classifier(files, trained, tmp_path):
    run(classification_few_labels, *files, "--model", trained, "--sizes", 5, 10, "--output-dir", tmp_path / "out")
    report = json.loads((tmp_path / "out/few_labels.json").read_text())
    curves = report["accuracy"]
    for name, original in {trained.name: False, "before VAE training": True}.items():
        assert curves[name]["10"] == pytest.approx([accuracy(trained, original)] * 10)
    drawing = drawn("few_labels", report)
    ours, baseline = (fmean(curve["5"]) for curve in curves.values())
    cells = [float(cell.split()[0]) for cell in drawing["few-labels"][0]]
    assert cells == pytest.approx([5, ours, baseline, ours - baseline, 0.53, 0.50], abs=1e-3)
    assert drawing["few-label-curves"].axes


def test_the_default_classifier_and_its_peer(files, trained, backbone):
    library = pytest.importorskip("sentence_transformers")
    from benchmarks.tasks import classification_default

    flags = "--model", trained, "--peer", backbone("bert"), "--sizes", 10, "--pool", 10, "--trials", 1
    default, own, peer, _ = report_of(classification_default, *files, *flags)["accuracy"].values()
    assert default == own == {"10": [pytest.approx(accuracy(trained, False))]}
    encoder = library.SentenceTransformer(backbone("bert"))
    known, asked = (encoder.encode(texts(rows), normalize_embeddings=True) for rows in (TRAIN, TEST))
    assert peer == {"10": [LogisticRegression().fit(known, tenses(TRAIN)).score(asked, tenses(TEST))]}


def test_a_maps_points_keep_their_labels(trained, tmp_path):
    rows = [(each.text, label) for label in NUMBERS for each in [replace(TEST[0], number=label)] * 2]
    rows += [(replace(TEST[0], number=label, tense=tense).text, label) for label in NUMBERS for tense in TENSES]
    file = write(tmp_path / "rows.tsv", [("text", "label"), *rows, *((each.text, "other") for each in TEST[1:21])])
    run(classification_maps, file, "--model", trained, "--output", tmp_path / "maps.json")
    report = json.loads((tmp_path / "maps.json").read_text())
    assert sorted(report["labels"]) == ["other"] * 20 + ["plural"] * 5 + ["singular"] * 5
    points, labels = np.transpose(report["maps"][trained.name]), np.array(report["labels"])
    assert points[labels == "plural"].std(0).sum() < 0.7 * points[labels == "other"].std(0).sum()
    figure = drawn("feature_maps", report)["feature-maps"]
    assert [axis.get_title() for axis in figure.axes] == [trained.name, "before VAE training"]
    assert figure.axes[0].collections[0].get_offsets().tolist() == points.tolist()
    with pytest.raises(SystemExit, match="2"):
        run(classification_maps, write(tmp_path / "plain.txt", texts(TEST)), "--output", tmp_path / "other.json")


def test_glue_goes_on_where_it_stopped(trained, tmp_path):
    train = TRAIN[:26]  # with fewer in the future
    for split, rows in {"train": train[1:], "dev": TEST}.items():
        write(tmp_path / f"sst2/{split}.tsv", [("sentence", "label"), *zip(texts(rows), tenses(rows), strict=True)])
        pairs = [(TEST[0].text, each.text, TENSES.index(each.tense) + 0.5) for each in rows]
        write(tmp_path / f"stsb/{split}.tsv", [("sentence1", "sentence2", "label"), *pairs])
    output = tmp_path / "glue.json"
    flags = tmp_path, "--output", output, "--model", trained, "--epochs", 1, "--frozen", "sst2"
    run(classification_glue, *flags, "--fine-tuned")
    (tmp_path / "sst2/train.tsv").unlink()
    run(classification_glue, *flags, "--fine-tuned", "stsb")
    frozen, tuned = drawn("glue", json.loads(output.read_text()))["glue"]
    expected = [accuracy(trained, original, train[1:], balanced=False) for original in (False, True)]
    expected.append(tenses(TEST).count("present") / len(TEST))
    assert frozen[:5] == ["SST-2, frozen", "accuracy", *(f"{value:.3f}" for value in expected)]
    assert tuned[:2] == ["STS-B, fine-tuned", "Spearman"] and tuned[2] != tuned[3] and tuned[4] == "–"
    with pytest.raises(SystemExit, match="2"):
        run(classification_glue, *flags, "--epochs", 2)


def write_numbers(folder, **splits):
    for name, rows in splits.items():
        write(folder / f"{name}.tsv", [("text", "label"), *((each.text, NUMBERS.index(each.number)) for each in rows)])


def test_generation_and_transfer(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(label_generators, "GAN_STEPS", 5)
    write_numbers(tmp_path, train=FACTORS[100:200], valid=FACTORS[40:100], test=TEST)
    sources = TEST[:6]
    wanted = [replace(each, number=NUMBERS[each.number == "singular"]).text for each in sources]
    rows = [(each.text, NUMBERS.index(each.number), *[text] * 4) for each, text in zip(sources, wanted, strict=True)]
    write(tmp_path / "references.tsv", [("text", "label", *(f"reference_{n}" for n in range(4))), *rows])
    run(labels_yelp, tmp_path, "--model", trained, "--output", tmp_path / "out.json", "--seeds", 1, SAMPLES=12)
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["judge_accuracy"] == 1

    copy, unmoved, moved = drawn("transfer", report)["transfer"]
    bleu = corpus_bleu(texts(sources), [wanted], lowercase=True).score
    assert copy == ["copying the input", "0.000", f"{bleu:.1f}"] and unmoved[1] == "0.000" and float(moved[1]) > 0.8
    generated = {name: cells for name, *cells in drawn("labels", report)["generation"]}
    assert list(generated)[:5] == ["prior", "gan", "prior, 1 candidate", "gan, 1 candidate", "unconditional"]
    assert float(generated["prior"][0]) > 0.8 and generated["real training sentences"][::4] == ["1.000", "100.0%"]


def test_validation_needs_no_test_file(trained, tmp_path):
    write_numbers(tmp_path, train=FACTORS[40:], valid=TEST[:4])
    flags = "--validation", "--parts", "transfer", "--methods", "prior", "--strengths"
    run(labels_yelp, tmp_path, "--model", trained, "--output", tmp_path / "out.json", *flags)
    report = json.loads((tmp_path / "out.json").read_text())
    assert drawn("transfer", report)["transfer"] == [["copying the input", "0.000", "100.0"]]
