"""A classifier that an earlier release saved must open in this one. Never regenerate its folder."""

import json
from pathlib import Path

import torch

from optimus_hf.tasks import SentenceClassifier

FOLDER = Path(__file__).parents[1] / "formats/tasks-1/classifier"


def test_a_saved_classifier_gives_its_recorded_outputs():
    expected = json.loads((FOLDER / "expected.json").read_text())
    classifier = SentenceClassifier.from_pretrained(FOLDER / "model", device="cpu")
    rows = expected["sentences"], expected["pairs"]
    assert classifier.predict(*rows) == expected["labels"]
    logits = classifier.model(**classifier.tokenizer(*rows, padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(logits, torch.tensor(expected["logits"]), atol=1e-4, rtol=0)
