"""The decoder as a differentiable function of the latent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy

import torch
from torch import Tensor

from ..cpu.linear import FrozenLinears
from ..models.base import TextVAE
from ..models.inputs import Inputs
from ..models.modes import inference
from .runner import Runner, decoder_inputs

_RIVALS = 16


@contextmanager
def differentiable(model: TextVAE) -> Iterator[TextVAE]:
    """Turns gradients on, whatever the caller's mode. Take them with `torch.autograd.grad`, which fills no `.grad`."""
    # cuDNN differentiates an LSTM only in training mode.
    recurrent = model.device.type == "cuda" and any(isinstance(part, torch.nn.RNNBase) for part in model.modules())
    without_cudnn = torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext()
    with torch.inference_mode(False), torch.enable_grad(), without_cudnn:
        # Weights that were loaded in inference mode cannot be kept for a backward pass. Their copies can.
        yield deepcopy(model) if any(weight.is_inference() for weight in model.parameters()) else model


def differentiable_scores(run: Runner, inputs: Inputs, latents: Tensor) -> Tensor:
    """Each batch's gradient is taken at once, so memory stays level, and the weights' `.grad` stays empty."""
    latents = latents.cpu().float().expand(len(inputs), -1)
    scores, slopes = torch.empty(len(inputs)), torch.zeros(latents.shape)
    with inference(run.model), differentiable(run.model) as model:
        for rows, batch in run.tokenized(inputs, "Scoring"):
            z = latents.detach()[rows].clone().requires_grad_()
            nll = model(**decoder_inputs(batch), latents=z).nll
            scores[rows] = -nll.detach().cpu()
            if model.config.reads_latent:
                slopes[rows] = -torch.autograd.grad(nll.sum(), z)[0]
    return scores + ((latents - latents.detach()) * slopes).sum(1)


def token_logits(model: TextVAE, batch: Mapping[str, Tensor], latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """At each place of the batch's sentences: the true token's logit, its strongest rivals', and whether it is text.

    The shapes are `[n, tokens]`, `[n, tokens, rivals]` and `[n, tokens]`. The rest of the vocabulary holds little
    probability, and leaving it out spares the backward pass the largest matrix of the model.
    """
    width = int(batch["attention_mask"].sum(1).max())
    ids, mask = batch["input_ids"][:, :width], batch["attention_mask"][:, :width]
    conditions = {name: batch[name] for name in ("condition_ids",) if name in batch}
    with FrozenLinears():
        logits = model(input_ids=ids[:, :-1], attention_mask=mask[:, :-1], latents=latents, **conditions).logits
    targets = ids[:, 1:, None]
    likeliest = logits.detach().topk(min(_RIVALS, logits.shape[-1])).indices
    chosen = logits.gather(2, torch.cat([targets, likeliest], 2)).float()
    return chosen[..., 0], chosen[..., 1:].masked_fill(likeliest == targets, -torch.inf), mask[:, 1:].bool()
