"""Everything that the trainer does only to be quicker or leaner on a CPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from transformers import TrainingArguments

from .autocast import LeanAutocast
from .heap import KeptHeap, small_kernel_caches
from .recompute import recomputing
from .switch import is_tuned

_USUAL_SHARE = 0.95
_FEW_TOKENS = 640  # a batch this small needs little memory beside the weights and the optimiser


class CpuTuning:
    """It does nothing outside `run`, nor on another device."""

    def __init__(self) -> None:
        self._heap = KeptHeap()
        self._autocast: LeanAutocast | None = None
        self._usual_length = 0

    @contextmanager
    def run(self, args: TrainingArguments, precision: str, lengths: Sequence[int]) -> Iterator[None]:
        """`lengths` are those of a corpus that is batched by length, or else empty."""
        on_cpu = args.device.type == "cpu" and is_tuned()
        if on_cpu and not args.torch_compile:
            self._autocast = LeanAutocast() if precision == "bf16" else None
            self._usual_length = sorted(lengths)[int(_USUAL_SHARE * len(lengths))] if lengths else 0
        try:
            with small_kernel_caches() if on_cpu else nullcontext(), self._heap if on_cpu else nullcontext():
                yield
        finally:
            self._autocast, self._usual_length = None, 0

    def between_steps(self) -> None:
        self._heap.between_steps()

    @contextmanager
    def step(self, model: nn.Module, batch: Mapping[str, Tensor]) -> Iterator[None]:
        """A batch's two passes. The few longest recompute their activations, or they would set the peak of memory."""
        width = self._usual_length and max(batch[name].shape[1] for name in ("labels", "encoder_input_ids"))
        is_long = width > self._usual_length and len(batch["labels"]) * width > _FEW_TOKENS
        with (
            self._autocast.step(model) if self._autocast else nullcontext(),
            recomputing(model, self._heap.within_step) if is_long else nullcontext(),
        ):
            yield
