"""A dialogue model that an earlier release saved must open in this one. Never regenerate a folder."""

import json
from pathlib import Path

import pytest
import torch

from optimus_hf import LatentSpace
from optimus_hf.tasks import Responder
from optimus_hf.tasks.dialogue.contexts import context_batch
from optimus_hf.tasks.dialogue.training import DialogueCollator


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_saved_responder_gives_its_recorded_outputs(version):
    folder = Path(__file__).parents[1] / f"formats/tasks-{version}/dialogue"
    expected = json.loads((folder / "expected.json").read_text())
    responder = Responder.from_pretrained(folder / "model", device="cpu")
    model, processor = responder.model, responder.processor
    posterior = model.encode_context(**context_batch(processor, expected["contexts"], model.config.context_tokens))
    latents = posterior.mean.detach() + model.style_direction
    scores = LatentSpace(model, processor).score(expected["reply"], latents)
    for name, found in {"means": posterior.mean, "logvars": posterior.logvar, "scores_at_style_1": scores}.items():
        torch.testing.assert_close(found, torch.tensor(expected[name]), atol=1e-3, rtol=0)
    rows = [{"context": turns, "text": expected["reply"]} for turns in expected["contexts"]]
    batch = DialogueCollator(model, processor, [])(rows)
    prompted = -model(batch["prompted_ids"], labels=batch["prompted_labels"], latents=latents).nll
    recorded = expected["prompted_scores" if version > 1 else "scores_at_style_1"]  # format 1 reads no prompt
    torch.testing.assert_close(prompted, torch.tensor(recorded), atol=1e-3, rtol=0)
    assert len(responder.respond(expected["contexts"][1], 2, style=1, seed=0)) == 2
