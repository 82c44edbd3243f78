"""An LSTM's state as a cache, so that the stock `generate` reads each token once."""

from typing import Any

from torch import Tensor
from transformers import Cache

State = tuple[Tensor, Tensor]  # hidden and cell, each [1, batch, hidden]


class RecurrentCache(Cache):
    is_compileable = False

    def __init__(self) -> None:
        super().__init__(layers=[])
        self.state: State | None = None
        self.length = 0

    def advance(self, state: State, tokens: int) -> None:
        self.state, self.length = state, self.length + tokens

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        if self.state is not None:
            self.state = self.state[0][:, beam_idx], self.state[1][:, beam_idx]
