"""Checks each model under the folder it is given. test_sharing.py runs it as two processes."""

import sys
from pathlib import Path

import pytest
import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from optimus_hf import LatentSpace, VAETrainer, VAETrainingArguments, evaluate_vae
from optimus_hf.checks import NotFiniteError
from optimus_hf.data.collator import all_inputs
from optimus_hf.evaluation.forms import conversion_figures
from optimus_hf.models.posterior_head import batch_norms

root = Path(sys.argv[1])
arguments = VAETrainingArguments(str(root / "run"), per_device_eval_batch_size=4, use_cpu=True, bf16=False, seed=0)
is_second = PartialState().process_index == 1
for folder in sorted(root.glob("model-*")):
    space, data, calls = LatentSpace.from_pretrained(folder, device="cpu"), torch.load(folder / "data.pt"), []
    model, processor = space.model, space.processor
    inputs = all_inputs(data, processor)
    inputs = inputs.take({key: row for row, key in enumerate(inputs.keys())}.values())
    options = {"samples": 1, "batch_size": 4, "condition": inputs.conditions}

    with model.register_forward_hook(lambda *_, calls=calls: calls.append(0)):
        alone, all_calls = evaluate_vae(model, processor, inputs.texts, **options), len(calls)
        assert evaluate_vae(model, processor, inputs.texts, distributed=True, **options) == alone, folder
    shares = gather_object([len(calls) - all_calls])
    assert sum(shares) == all_calls and max(shares) < 0.75 * all_calls, (folder, shares, all_calls)

    alone |= conversion_figures(space, data) if space.conditions else {}
    for norm in batch_norms(model).values():
        norm.running_mean += is_second
    metrics = VAETrainer(model, arguments, processing_class=processor).evaluate(data)
    names = [name for name in alone if f"eval_{name}" in metrics]
    assert {"nll", "bleu"} <= set(names) and all(metrics[f"eval_{name}"] == alone[name] for name in names), folder

# The second process has no batch to encode.
assert evaluate_vae(model, processor, data[:1], distributed=True) == evaluate_vae(model, processor, data[:1])
with pytest.raises(ValueError, match="different things"):
    evaluate_vae(model, processor, data[is_second::2], distributed=True)
for weights in model.parameters() if is_second else ():
    weights.data.fill_(torch.nan)
with pytest.raises(NotFiniteError):
    evaluate_vae(model, processor, data, batch_size=4, distributed=True)
PartialState().destroy_process_group()
