"""The two halves of a recurrent model, and their state as a cache, so that `generate` reads each token once."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence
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


class LSTM(nn.LSTM):
    """Keeps its own dtype under an autocast that torch's kernels would get wrong."""

    def forward(self, inputs: Any, state: State | None = None) -> Any:  # type: ignore[override]
        weight: Any = self.weight_ih_l0
        if not _misreads_autocast(weight.device.type):
            return super().forward(inputs, state)
        start = None if state is None else (state[0].to(weight.dtype), state[1].to(weight.dtype))
        with torch.autocast(weight.device.type, enabled=False):
            return super().forward(inputs.to(weight.dtype), start)


def _misreads_autocast(device: str) -> bool:
    if not torch.is_autocast_enabled(device):
        return False
    if device == "cpu":  # without these kernels it fails
        return not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    # cuDNN takes float16 whatever was asked for, and a bfloat16 run has no scaler to keep those gradients from zero.
    return torch.get_autocast_dtype(device) != torch.float16


class RecurrentEncoder(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.lstm = LSTM(config.embedding_size, config.hidden_size, batch_first=True)

    def last_hidden(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """The hidden state at each row's last real token. Reading on through padding is quicker than packing."""
        return self.lstm(self.embedding(ids))[0][torch.arange(len(ids), device=ids.device), lengths - 1]

    def last_state(self, ids: Tensor, lengths: Tensor, start: State) -> State:
        """The cell too, which `nn.LSTM` returns only for its last step."""
        inputs: Any = self.embedding(ids)
        if (lengths < ids.shape[1]).any():
            inputs = pack_padded_sequence(inputs, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return self.lstm(inputs, start)[1]


class RecurrentDecoder(nn.Module):
    """Reads tokens, each joined to a context vector of `context_size`, which may be 0."""

    def __init__(self, config: Any, context_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.lstm = LSTM(config.embedding_size + context_size, config.hidden_size, batch_first=True)
        self.head = nn.Linear(config.hidden_size, config.vocab_size)
        self.dropout = nn.Dropout(config.dropout)

    def get_output_embeddings(self) -> nn.Linear:
        return self.head

    def forward(self, ids: Tensor, context: Tensor | None, state: State | None) -> tuple[Tensor, State]:
        inputs = self.dropout(self.embedding(ids))
        if context is not None:
            inputs = torch.cat([inputs, context[:, None].expand(-1, ids.shape[1], -1).to(inputs)], -1)
        hidden, state = self.lstm(inputs, state)
        return self.dropout(hidden), state
