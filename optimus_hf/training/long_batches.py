"""Keeping a corpus's few longest batches from setting the peak of memory."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn

from ..kernels.heap import KeptHeap
from ..kernels.recompute import recomputing

_USUAL_SHARE = 0.95
_FEW_TOKENS = 640  # a batch this small needs little memory beside the weights and the optimiser


class LongBatches:
    """Picks the batches whose activations are recomputed. `lengths` are those of a corpus batched by length."""

    def __init__(self, lengths: Sequence[int], heap: KeptHeap) -> None:
        self.heap = heap
        self.usual_length = sorted(lengths)[int(_USUAL_SHARE * len(lengths))]

    def context(self, model: nn.Module, batch: Mapping[str, Tensor]) -> AbstractContextManager[Any]:
        rows, length = len(batch["labels"]), max(batch[name].shape[1] for name in ("labels", "encoder_input_ids"))
        if length > self.usual_length and rows * length > _FEW_TOKENS:
            return recomputing(model, self.heap.within_step)
        return nullcontext()
