import json
import random
import runpy
import shutil
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import CORPUS, assert_same_weights

from optimus_hf.data.grammar import all_factors
from optimus_hf.tasks import SentenceClassifier, few_label_curve, plot_feature_maps, plot_few_label_curves
from optimus_hf.tasks.few_labels import fit_linear, label_names

ROOT = Path(__file__).parents[2]
FACTORS = random.Random(0).sample(all_factors(), 300)
TEXTS, TENSES = [each.text for each in FACTORS], [each.tense for each in FACTORS]
SCORES = [float(sorted(set(TENSES)).index(tense)) for tense in TENSES]


@pytest.fixture
def classifier(shipped):
    return SentenceClassifier.from_pretrained(device="cpu")


@pytest.fixture
def run(monkeypatch, shipped):
    def run(script, *argv):
        monkeypatch.setattr(sys, "argv", [script, *map(str, argv)])
        runpy.run_path(str(ROOT / script), run_name="__main__")

    return run


def write(folder, **columns):
    """Training and held-out files."""
    folder.mkdir(exist_ok=True)
    rows = ["\t".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
    for name, part in (("train", rows[:200]), ("dev", rows[200:])):
        (folder / f"{name}.tsv").write_text("\n".join(["\t".join(columns), *part]))
    return folder / "train.tsv", folder / "dev.tsv"


def test_ridge_has_its_closed_form():
    generator = np.random.default_rng(0)
    features, targets = 7 * generator.normal(3, size=(30, 4)), generator.normal(size=30)
    centred = features - features.mean(0)
    expected = np.linalg.solve(centred.T @ centred + 5 * centred.var() * np.eye(4), centred.T @ targets)
    weight, bias = fit_linear(features, targets, 5)
    np.testing.assert_allclose(weight[0], expected)
    np.testing.assert_allclose(bias, targets.mean() - features.mean(0) @ expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_logistic_fit_is_where_the_penalised_gradient_vanishes(classes):
    targets = np.arange(60) % classes
    features = 9 * np.random.default_rng(0).normal(2 + targets[:, None], size=(60, 4))
    weight, bias = fit_linear(features, targets, 5)
    errors = np.eye(classes)[targets] - torch.tensor(features @ weight.T + bias).softmax(1).numpy()
    centred = features - features.mean(0)
    pull = 5 * centred.var() * weight * (2 if classes == 2 else 1)  # two classes share one logit
    np.testing.assert_allclose(errors.T @ centred, pull, atol=0.02 * np.abs(pull).max())


def test_a_rare_class_is_found_unless_the_classes_are_left_unbalanced(classifier):
    features, targets = np.array([[-1.0]] * 3 + [[1.0]] * 12), np.array([0] * 3 + [1] * 12)
    weight, bias = fit_linear(features, targets, 100)
    assert (bias[1] - bias[0]) / (weight[0] - weight[1]) == pytest.approx(0, abs=0.01)  # the boundary is halfway

    past, future = ([each.text for each in FACTORS if each.tense == tense] for tense in ("past", "future"))
    rows = past[:10] + future[:50], ["past"] * 10 + ["future"] * 50
    assert classifier.fit(*rows).predict(past[10:50]).count("past") > 30
    assert classifier.fit(*rows, balanced=False).predict(past[10:50]).count("past") < 10


@pytest.mark.parametrize(
    "labels",
    [[0, 1], [0.0, 1.0], ["0 ", " 1"], np.arange(2.0), list(np.arange(2)), list(torch.arange(2)), pd.Series([0, 1])],
)
def test_labels_are_the_same_in_any_container(labels):
    assert label_names(labels, 2) == ["0", "1"]


def test_labels_stay_text_and_odd_ones_are_refused():
    assert label_names(["007", "1.0", "NA", 0.5, True], 5) == ["007", "1.0", "NA", "0.5", "True"]
    for missing in (pd.Series(["a", pd.NA], dtype="string"), [1, float("nan")], ["a", " "]):
        with pytest.raises(ValueError, match="Row 2 has no label"):
            label_names(missing, 2)
    with pytest.raises(ValueError, match="one string or number"):
        label_names(np.zeros((2, 1)), 2)


def test_a_fitted_classifier_predicts_and_reopens(classifier, space, tmp_path):
    classifier.fit(TEXTS[:200], TENSES[:200], regularization=1)
    predicted = classifier.predict(TEXTS[200:])
    assert np.mean(np.array(predicted) == TENSES[200:]) > 0.9
    assert_same_weights(classifier.model.encoder, space.model.encoder)
    classifier.save_pretrained(tmp_path / "first")
    again = SentenceClassifier.from_pretrained(shutil.move(tmp_path / "first", tmp_path / "moved"))
    assert again.predict(TEXTS[200:]) == predicted
    assert again.predict([]) == []

    again.fit(TEXTS[:200], SCORES[:200], regression=True, regularization=1).save_pretrained(tmp_path / "moved")
    scores = SentenceClassifier.from_pretrained(tmp_path / "moved").predict(TEXTS[200:])
    assert np.corrcoef(scores, SCORES[200:])[0, 1] > 0.8
    (tmp_path / "moved/tokenizer.json").unlink()
    with pytest.raises(ValueError, match="tokenizer is missing"):
        SentenceClassifier.from_pretrained(tmp_path / "moved")


def test_bad_rows_are_named(classifier):
    for labels, options, message in (
        (["a", "a"], {}, "only \\['a'\\]"),
        (["a"], {}, "1 labels for 2 rows"),
        ("ab", {}, "must be a list"),
        (["a", None], {}, "Row 2 has no label"),
        (["1", "high"], {"regression": True}, "row 2 has the label 'high'"),
        (["a", "b"], {"pairs": CORPUS[:3]}, "3 pairs for 2"),
        (["a", "b"], {"pairs": ["dog", "dog " * 50]}, "Sentence 2 of 2 .* too long"),
        (["a", "b"], {"regularization": 0}, "regularization"),
    ):
        with pytest.raises(ValueError, match=message):
            classifier.fit(CORPUS[:2], labels, **options)
    with pytest.raises(ValueError, match="not been trained"):
        classifier.predict(CORPUS[:2])


def test_the_curve_rises_to_the_best_possible_accuracy():
    labels = np.arange(4000) % 2
    features = np.random.default_rng(0).normal(size=(4000, 8)) + np.outer(2 * labels - 1, np.eye(8)[0])
    data = features[:1000], labels[:1000], features[1000:], labels[1000:]
    curve = few_label_curve(*data, sizes=[1, 400], trials=3)
    assert np.mean(curve[1]) < 0.75
    assert curve[400] == pytest.approx([0.8413] * 3, abs=0.02)  # the means are one deviation from the boundary
    assert len(set(curve[1])) == 3
    assert few_label_curve(*data, sizes=[1], trials=3)[1] == curve[1]
    with pytest.raises(ValueError, match="class '0' has 500 examples"):
        few_label_curve(*data, sizes=[501])
    with pytest.raises(ValueError, match="test label '2'"):
        few_label_curve(*data[:3], labels[1000:] + 1)


def test_the_plots_show_their_data_and_keep_names_as_text():
    name = "_$\\bad{$"
    figure = plot_few_label_curves({name: {"10": [0.7, 0.9], "2": [0.5, 0.7]}})
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), [[2, 0.6], [10, 0.8]])
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [name]
    maps = plot_feature_maps({name: torch.randn(6, 3), "other": torch.randn(6, 4)}, "aabbcc")
    assert [(axis.get_title(), len(axis.collections[0].get_offsets())) for axis in maps.axes] == [
        (name, 6),
        ("other", 6),
    ]
    for each in (figure, maps):
        each.savefig(BytesIO())
    with pytest.raises(ValueError, match="result of few_label_curve"):
        plot_few_label_curves({1: [0.5]})
    with pytest.raises(ValueError, match="6 labels for 5"):
        plot_feature_maps({"a": torch.randn(6, 3), "b": torch.randn(5, 3)}, "aabbcc")


def test_the_few_label_example(run, tmp_path, capsys):
    script, files = "examples/tasks/run_few_labels.py", write(tmp_path, text=TEXTS, label=TENSES)
    run(script, *files, "--output-dir", tmp_path / "out", "--sizes", 1, 50, "--trials", 3)
    curves = json.loads((tmp_path / "out/curves.json").read_text())
    assert np.mean(curves["general-english"]["50"]) > max(0.8, np.mean(curves["general-english"]["1"]))
    assert curves["before VAE training"] != curves["general-english"]
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"curves.png", "maps.png"}
    for data, folder, message in (
        (files, "out", "not an empty folder"),
        (files, "new", "too few to draw 100"),
        (write(tmp_path / "gap", text=TEXTS, label=["a", "b", "", *TENSES[3:]]), "new", "Row 3 of"),
        (write(tmp_path / "plain", text=TEXTS), "new", "no label column"),
    ):
        with pytest.raises(SystemExit, match="2"):
            run(script, *data, "--output-dir", tmp_path / folder)
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mode", "regression"), [("--frozen", False), ("--max_steps=40", False), ("--max_steps=40", True)]
)
def test_the_glue_example(run, tmp_path, mode, regression):
    if regression:  # the answer is in the second sentence
        train, dev = write(tmp_path, a=TEXTS[::-1], b=TEXTS, label=SCORES)
        flags = ["--text_column=a", "--pair_column=b", "--regression"]
    else:
        (train, dev), flags = write(tmp_path, sentence=TEXTS, label=TENSES), []
    flags += [mode, f"--train_file={train}", f"--validation_file={dev}", f"--output_dir={tmp_path / 'out'}"]
    flags += ["--use_cpu", "--learning_rate=1e-2", "--per_device_train_batch_size=32", "--save_strategy=no"]
    run("examples/tasks/run_glue.py", *flags)
    results = json.loads((tmp_path / "out/eval_results.json").read_text())
    assert results["spearman" if regression else "accuracy"] > 0.8
    assert len(SentenceClassifier.from_pretrained(tmp_path / "out").predict(TEXTS[:2])) == 2
    with pytest.raises(SystemExit, match="2"):
        run("examples/tasks/run_glue.py", *flags)


def test_the_glue_example_refuses_bad_input_before_it_trains(run, tmp_path, capsys):
    for columns, flag, message in (
        ({"label": [1, 2, "nan", *SCORES[3:]]}, "--regression", "row 3 of"),
        ({"text": [*TEXTS[:-1], "dog " * 600]}, "--use_cpu", "dev.tsv: Sentence 100 of 100"),
        ({"text": [TEXTS[0], "dog " * 600, *TEXTS[2:]]}, "--frozen", "train.tsv: Sentence 2 of 200"),
        ({}, "--max_train_rows=-3", "2 or more"),
        ({}, "--hub_token=hf_secret", "model.push_to_hub"),
        ({}, "--eval_strategy=epoch", "Leave out --eval_strategy"),
    ):
        train, dev = write(tmp_path, **{"text": TEXTS, "label": TENSES} | columns)
        files = f"--train_file={train}", f"--validation_file={dev}", f"--output_dir={tmp_path / 'out'}"
        with pytest.raises(SystemExit, match="2"):
            run("examples/tasks/run_glue.py", *files, flag)
        assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
