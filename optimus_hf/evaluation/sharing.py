"""Sharing an evaluation's passes through the model among the processes of a launcher.

Every process runs the whole evaluation and makes the same random draws, which cost little. The model's batches are
dealt out, and every process gets all their results. So the figures do not depend on the number of processes.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor

from ..latent.posterior import Posterior, joined
from ..models.inputs import Inputs
from ..space import LatentSpace
from ..space.batching import batches
from ..space.runner import Runner

T = TypeVar("T")


def evaluation_space(model: Any, processor: Any, batch_size: int, distributed: bool) -> LatentSpace:
    """A quiet space. If it is `distributed`, every process must make the same calls on it."""
    is_shared = distributed and PartialState(cpu=model.device.type == "cpu").num_processes > 1
    return (_SharedSpace if is_shared else LatentSpace)(model, processor, batch_size, quiet=True)


class _SharedSpace(LatentSpace):
    @property
    def _run(self) -> Runner:
        return _SharedRunner(self.model, self.processor, self.batch_size)


@dataclass(frozen=True)
class _SharedRunner(Runner):
    def posterior(self, inputs: Inputs) -> Posterior:
        parts, places = self._shared(inputs, self._lengths(inputs), lambda run, rows: run.posterior(inputs.take(rows)))
        return joined(parts)[places]

    def score(self, inputs: Inputs, latents: Tensor) -> Tensor:
        def work(run: Runner, rows: list[int]) -> Tensor:
            return run.score(inputs.take(rows), latents.expand(len(inputs), -1)[rows])

        parts, places = self._shared(inputs, self._lengths(inputs), work)
        return torch.cat(parts)[places]

    def decode_near(self, sources: Inputs, latents: Tensor, **options: Any) -> list[str]:
        """One sentence for each source. A `condition` has a name for each too."""
        forms = options.pop("condition", None) or sources.conditions

        def work(run: Runner, rows: list[int]) -> list[str]:
            # The longest of all the sources sets the limit on length.
            return run.decode_near(sources, latents[rows], condition=forms and [forms[row] for row in rows], **options)

        parts, places = self._shared(sources, [1] * len(sources), work)
        written = list(chain(*parts))
        return [written[place] for place in places.tolist()]

    def _lengths(self, inputs: Inputs) -> list[int]:
        return self.processor.count_tokens(inputs.texts, check=True)

    def _shared(
        self, inputs: Inputs, lengths: Sequence[int], work: Callable[[Runner, list[int]], T]
    ) -> tuple[list[T], Tensor]:
        """The result of each process that had rows, and where each row lies among them.

        A process takes whole batches of those that one alone would make, since other padding would round otherwise.
        """
        state = PartialState()
        rows = list(chain(*islice(batches(lengths, self.batch_size), state.process_index, None, state.num_processes)))
        try:
            result: Any = work(Runner(self.model, self.processor, self.batch_size), rows) if rows else None
        except ValueError as error:  # all must raise it, or the others would wait for this one
            result = error
        task = zlib.crc32(ascii((inputs.keys(), self.batch_size)).encode())
        tasks, shares, results = zip(*gather_object([(task, rows, result)]), strict=True)
        if len(set(tasks)) > 1:
            raise ValueError(
                "The processes were given different things to evaluate. Give each one all the sentences, in the same "
                "order, with the same seed, samples and batch size."
            )
        for result in results:
            if isinstance(result, ValueError):
                raise result
        return [result for result in results if result is not None], torch.tensor(list(chain(*shares))).argsort()
