"""A sentence and other ways to go on from places in it, as one row for a causal language model."""

import torch
from torch import Tensor


class Branches:
    """Token `targets[k]` is predicted at place `readers[k]` of the row. The sentence's own come first."""

    def __init__(self, sentence: list[int]) -> None:
        self._ids = list(sentence)
        self._seen = [[*range(place + 1)] for place in range(len(sentence))]  # what each place attends to
        self.readers, self.targets = list(range(len(sentence) - 1)), sentence[1:]

    def add(self, start: int, tokens: list[int]) -> slice:
        """`tokens` follow the sentence's first `start`. Returns where they are among the `targets`."""
        first, span = len(self._ids), slice(len(self.targets), len(self.targets) + len(tokens))
        self._ids += tokens[:-1]
        self._seen += [[*range(start), *range(first, last + 1)] for last in range(first, len(self._ids))]
        self.readers += [start - 1, *range(first, len(self._ids))][: len(tokens)]
        self.targets += tokens
        return span

    def inputs(self, dtype: torch.dtype) -> dict[str, Tensor]:
        mask = torch.full((len(self._ids), len(self._ids)), torch.finfo(dtype).min, dtype=dtype)
        for place, columns in enumerate(self._seen):
            mask[place, columns] = 0
        positions = torch.tensor([[len(columns) - 1 for columns in self._seen]])
        return {"input_ids": torch.tensor([self._ids]), "position_ids": positions, "attention_mask": mask[None, None]}
