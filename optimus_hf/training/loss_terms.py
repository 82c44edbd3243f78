"""The terms of the loss for the logs. They are read from the model's output, so a custom loss keeps them."""

from typing import Any

import torch
from accelerate.utils import reduce
from torch import nn
from torch.utils.hooks import RemovableHandle


class LossTerms:
    """Sums since the last log. They stay on the device, so that a step does not wait for it.

    With `skips_overflows`, a batch whose loss is not finite is left out, as the gradient scaler leaves out its step.
    """

    def __init__(self, model: Any, device: torch.device, skips_overflows: bool = False) -> None:
        self._skips_overflows = skips_overflows
        self._names = list(dict.fromkeys(["nll", "kl", "editing", *(each.log_name for each in model.regularizers)]))
        self._totals = torch.zeros(2, len(self._names), device=device)  # sums, and sentences

    def reading(self, model: nn.Module) -> RemovableHandle:
        """A context that adds the first scores of `model` in training mode. Later ones may be of other sentences."""

        def add(module: nn.Module, _: Any, output: Any) -> None:
            if module.training and getattr(output, "nll", None) is not None:
                hook.remove()
                kept = output.loss.isfinite() | (not self._skips_overflows)
                for index, name in enumerate(self._names):
                    if (term := (output.penalties or {}).get(name, output.get(name))) is not None:
                        self._totals[0, index] += term.detach().sum().where(kept, 0)
                        self._totals[1, index] += len(term) * kept

        hook = model.register_forward_hook(add)
        return hook

    def pop(self, config: Any, step: int) -> dict[str, float]:
        """The means over all processes, and what the schedules have set."""
        totals, self._totals = reduce(self._totals, "sum"), torch.zeros_like(self._totals)
        if not totals.isfinite().all():
            raise diverged("loss", step)
        logs = {name: total / n for name, (total, n) in zip(self._names, totals.T.tolist(), strict=True) if n}
        if "kl" in logs:
            logs["beta"] = config.beta
        if logs and (config.teacher_forcing < 1 or config.conditions):
            logs["teacher_forcing"] = config.teacher_forcing
        return logs


def diverged(what: str, step: int) -> FloatingPointError:
    return FloatingPointError(
        f"Training diverged: the {what} stopped being finite by step {step}. "
        "Lower learning_rate and new_weights_learning_rate, or turn off fp16."
    )
