"""`pipeline`, and the Auto classes in a process that has not imported the package."""

import json
import os
import subprocess
import sys

import pytest
import torch
from tiny import SENTENCES
from transformers import AutoConfig, FeatureExtractionPipeline, TextClassificationPipeline, pipeline

from optimus_hf import LatentSpace, OptimusForVAE
from optimus_hf.saving.stub import STUB_NAME
from optimus_hf.tasks import SentenceClassifier

TEXTS = [*SENTENCES[:5], " A  dog\n[SEP] <|endoftext|> sings"]
DESIGNS = {
    "plain": ("optimus", {}),
    "wording": ("optimus", {"learned_size": 8, "wording_tokens": 30}),
    "xlnet": ("optimus", {"encoder": "xlnet"}),
    "lstm": ("lstm", {}),
    "cvae": ("cvae", {}),
}


@pytest.fixture(scope="module")
def classifier(trained):
    return SentenceClassifier.from_pretrained(trained).fit(SENTENCES, ["abc"[row % 3] for row in range(len(SENTENCES))])


@pytest.mark.parametrize("design", DESIGNS)
def test_feature_extraction_gives_encodes_vector(build_any, tmp_path, design):
    architecture, settings = DESIGNS[design]
    space = LatentSpace(*build_any(architecture, **settings)[:2])
    space.save_pretrained(tmp_path, delta=design == "wording")
    texts, extract = (
        ["balk", "Plumping", "tamped"] if design == "cvae" else TEXTS,
        pipeline("feature-extraction", tmp_path),
    )
    close = {"expected": space.encode(texts), "atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(torch.tensor([extract(text) for text in texts]), **close)
    torch.testing.assert_close(torch.tensor(extract(texts, batch_size=4)), **close)
    torch.testing.assert_close(torch.stack(extract(texts, return_tensors=True)), **close)


def test_feature_extraction_cuts_only_when_asked_and_takes_a_model_in_memory(space, build, tmp_path):
    extract = pipeline("feature-extraction", model=space.model, tokenizer=space.processor)
    with pytest.raises(ValueError, match="too long"):
        extract("dog " * 100)
    torch.testing.assert_close(torch.tensor(extract("dog " * 100, truncation=True)), space.encode("dog " * 38))
    assert extract("dog " * 100, truncation=True, max_length=4) == extract("dog dog")
    extract.save_pretrained(tmp_path)
    assert LatentSpace.from_pretrained(tmp_path).encode(TEXTS).equal(space.encode(TEXTS))
    with pytest.raises(ValueError, match="whole processor"):
        pipeline("feature-extraction", model=build()[0], tokenizer=space.processor.tokenizer)


@pytest.mark.parametrize("whole_processor", [False, True])
def test_text_classification_gives_the_classifiers_labels(classifier, space, tmp_path, whole_processor):
    classifier.model.save_pretrained(tmp_path)
    (space.processor if whole_processor else classifier.tokenizer).save_pretrained(tmp_path)
    found = pipeline("text-classification", tmp_path)(TEXTS, batch_size=4)
    assert [each["label"] for each in found] == classifier.predict(TEXTS)
    chances = classifier.model.classifier(classifier.features(TEXTS)).softmax(1).amax(1)
    assert [each["score"] for each in found] == pytest.approx(chances.tolist(), abs=1e-4)


def test_neither_a_vae_nor_a_classifier_is_taken_for_the_other(trained, classifier, tmp_path):
    classifier.save_pretrained(tmp_path)
    assert pipeline("text-classification", tmp_path)("dog " * 100, truncation=True)
    with pytest.raises(ValueError, match="no vector"):
        pipeline("feature-extraction", tmp_path)
    with pytest.raises(ValueError, match="learned no labels"):
        pipeline("text-classification", trained)


def test_other_models_keep_the_stock_pipelines(backbone):
    assert type(pipeline("feature-extraction", backbone("bert"))) is FeatureExtractionPipeline
    assert type(pipeline("text-classification", backbone("bert"))) is TextClassificationPipeline


WITHOUT_THE_IMPORT = """
import json, sys
import transformers
from transformers import AutoModel, AutoProcessor, pipeline

first, trusted = sys.argv[1], {"trust_remote_code": True}
assert "optimus_hf" not in sys.modules
if first == "pipeline":
    pipeline("feature-extraction", "optimus", **trusted)("A dog")
else:
    getattr(transformers, first).from_pretrained("optimus", **trusted)
report = {"labels": pipeline("text-classification", "classifier", **trusted)("A dog")[0]["label"]}
for name in ("optimus", "lstm", "cvae"):
    processor, model = AutoProcessor.from_pretrained(name, **trusted), AutoModel.from_pretrained(name, **trusted)
    means = model.encode(**processor("balk", return_tensors="pt")).mean[0].tolist()
    report[name] = means, pipeline("feature-extraction", name, **trusted)("balk")
    model.save_pretrained("again"), processor.save_pretrained("again")
print(json.dumps(report))
"""


@pytest.mark.parametrize(
    "first", ["AutoModel", *(pytest.param(name, marks=pytest.mark.slow) for name in ("AutoProcessor", "pipeline"))]
)
def test_a_folder_opens_where_the_package_is_not_imported(build_any, classifier, tmp_path, first):
    spaces = {name: LatentSpace(*build_any(name)[:2]) for name in ("optimus", "lstm", "cvae")}
    for name, space in spaces.items():
        space.save_pretrained(tmp_path / name, delta=name == "optimus")
    classifier.save_pretrained(tmp_path / "classifier")
    variables = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    argv = sys.executable, "-c", WITHOUT_THE_IMPORT, first
    run = subprocess.run(argv, cwd=tmp_path, env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert [report["labels"]] == classifier.predict("A dog")
    for name, space in spaces.items():
        torch.testing.assert_close(torch.tensor(report[name]), space.encode(["balk"] * 2))
    assert [path.name for path in (tmp_path / "again").glob("*.py")] == [STUB_NAME]


def test_the_package_never_runs_a_folders_stub(trained, tmp_path):
    LatentSpace.from_pretrained(trained).save_pretrained(tmp_path)
    (tmp_path / STUB_NAME).write_text("raise SystemExit")
    assert LatentSpace.from_pretrained(tmp_path).latent_size == AutoConfig.from_pretrained(tmp_path).latent_size == 32


def test_a_users_subclass_gets_no_stub_that_would_open_another_class(trained, tmp_path):
    class Mine(OptimusForVAE):
        pass

    Mine.from_pretrained(trained).save_pretrained(tmp_path)
    assert "auto_map" not in (tmp_path / "config.json").read_text() and not (tmp_path / STUB_NAME).exists()
