"""What earlier releases saved must open, whole, in this one."""

import json
from pathlib import Path

import pytest
import torch

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor
from optimus_hf.models.configuration import FORMAT_VERSION

FORMATS = range(1, FORMAT_VERSION + 1)
every_architecture = pytest.mark.parametrize("saved", [*FORMATS, "3/lstm", "3/cvae"], indirect=True)


@pytest.fixture(params=FORMATS)
def saved(request, monkeypatch):
    folder = Path(__file__).parents[1] / "formats" / str(request.param)
    monkeypatch.chdir(folder)  # where the deltas' backbones are
    return folder, json.loads((folder / "expected.json").read_text())


def assert_as_recorded(space, expected, tolerance):
    texts = expected["sentences"][:3]
    means = space.encode(texts)
    torch.testing.assert_close(means, torch.tensor(expected["means"]), atol=tolerance, rtol=0)
    torch.testing.assert_close(space.score(texts, means), torch.tensor(expected["scores"]), atol=10 * tolerance, rtol=0)
    assert space.model.config.beta == pytest.approx(expected["beta"], rel=1e-4)


@every_architecture
def test_a_saved_model_gives_its_recorded_outputs(saved):
    folder, expected = saved
    assert_as_recorded(LatentSpace.from_pretrained(folder / "model", device="cpu"), expected, 1e-4)


@every_architecture
def test_a_saved_checkpoint_resumes_to_the_recorded_end(saved, make_trainer):
    folder, expected = saved
    space = LatentSpace.from_pretrained(folder / "checkpoint-2", device="cpu")
    data = expected.get("data", expected["sentences"])
    trainer = make_trainer(space.model, space.processor, data, **expected["settings"])
    trainer.train(resume_from_checkpoint=str(folder / "checkpoint-2"))
    assert_as_recorded(space, expected, 2e-3)


def test_a_saved_prior_has_its_recorded_values(saved):
    folder, _ = saved
    recorded = {name: torch.tensor(value) for name, value in json.loads((folder / "prior.json").read_text()).items()}
    torch.testing.assert_close(dict(OptimusForVAE.from_pretrained(folder / "with-prior").prior.state_dict()), recorded)


@pytest.mark.parametrize("saved", range(2, FORMAT_VERSION + 1), indirect=True)
def test_saved_deltas_give_their_recorded_outputs(saved):
    folder, expected = saved
    processor = OptimusProcessor.from_pretrained(folder / "model")
    for name, recorded in (("with-prior", expected), ("quantized", expected | expected["quantized"])):
        assert_as_recorded(LatentSpace(OptimusForVAE.from_pretrained(folder / name), processor), recorded, 1e-4)


@pytest.mark.parametrize("saved", range(4, FORMAT_VERSION + 1), indirect=True)
def test_saved_vectors_with_a_wording_keep_their_meaning(saved):
    folder, expected = saved
    space, texts = LatentSpace.from_pretrained(folder / "model", device="cpu"), expected["sentences"][:3]
    assert space.decode(expected["means"]) == texts
    scores = space.score(texts, expected["moved"]["latents"])
    torch.testing.assert_close(scores, torch.tensor(expected["moved"]["scores"]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("saved", range(6, FORMAT_VERSION + 1), indirect=True)
def test_saved_directions_rewriters_and_embedders_give_their_recorded_outputs(saved, monkeypatch):
    monkeypatch.setattr("optimus_hf.models.optimus.rewriter._GUESSED_FORM", 0.03)  # these random weights only guess
    folder, expected = saved
    processor, texts, recorded = (
        OptimusProcessor.from_pretrained(folder / "model"),
        expected["sentences"][:3],
        expected["additions"],
    )
    for name in ("model", "with-prior"):
        space = LatentSpace(OptimusForVAE.from_pretrained(folder / name), processor)
        torch.testing.assert_close(space.embed(texts), torch.tensor(recorded["embeddings"]), atol=1e-4, rtol=0)
        assert space.edit(texts, "past") == recorded["edits"] != texts
        assert space.model.rewriter.phrases() == recorded["phrases"]
