"""Label-conditional models that an earlier release saved must open in this one. Never regenerate their folders."""

import json
from pathlib import Path

import pytest
import torch

from optimus_hf.tasks import LabelConditional

FOLDER = Path(__file__).parents[1] / "formats/tasks-1/labels"


@pytest.mark.parametrize("method", ["prior", "gan"])
def test_saved_labels_give_their_recorded_latents(method):
    expected = json.loads((FOLDER / "expected.json").read_text())
    model = LabelConditional.from_pretrained(FOLDER / method, device="cpu")
    assert model.counts == expected["counts"]
    # The tiny decoder writes only noise.
    latents = model._draw(model.labels.index("river"), 3, 4, torch.Generator().manual_seed(0))
    torch.testing.assert_close(latents, torch.tensor(expected[method]), atol=1e-4, rtol=0)
