"""A dialogue model that an earlier release saved must open in this one. Never regenerate the folder."""

import json
from pathlib import Path

import torch

from optimus_hf import LatentSpace
from optimus_hf.tasks import Responder
from optimus_hf.tasks.dialogue.contexts import context_batch

FOLDER = Path(__file__).parents[1] / "formats/tasks-1/dialogue"


def test_a_saved_responder_gives_its_recorded_outputs():
    expected = json.loads((FOLDER / "expected.json").read_text())
    responder = Responder.from_pretrained(FOLDER / "model", device="cpu")
    model, processor = responder.model, responder.processor
    posterior = model.encode_context(**context_batch(processor, expected["contexts"], model.config.context_tokens))
    scores = LatentSpace(model, processor).score(expected["reply"], posterior.mean.detach() + model.style_direction)
    for name, found in {"means": posterior.mean, "logvars": posterior.logvar, "scores_at_style_1": scores}.items():
        torch.testing.assert_close(found, torch.tensor(expected[name]), atol=1e-3, rtol=0)
    assert len(responder.respond(expected["contexts"][1], 2, style=1, seed=0)) == 2
