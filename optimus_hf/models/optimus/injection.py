"""z -> what the decoder and the editor read of it."""

from dataclasses import dataclass

from torch import Tensor, nn

from .backbones import NO_MEMORY, refuse
from .configuration_optimus import OptimusConfig
from .editor import Draft
from .shortlist import Shortlist


@dataclass(frozen=True)
class Injection:
    embedding: Tensor | None  # [batch, 1, hidden], added to every token
    memory: list[tuple[Tensor, Tensor]] | None
    draft: Draft | None  # None if every row's wording is blank
    shortlist: Shortlist | None = None

    def select(self, rows: Tensor) -> "Injection":
        embedding = None if self.embedding is None else self.embedding[rows]
        memory = self.memory and [(keys[rows], values[rows]) for keys, values in self.memory]
        return Injection(embedding, memory, self.draft and self.draft.select(rows), self.shortlist)


class LatentMemory(nn.Module):
    """One bias-free map from z to the keys and values of every decoder layer's slots."""

    def __init__(self, config: OptimusConfig) -> None:
        super().__init__()
        decoder = config.decoder
        if not hasattr(decoder, "num_attention_heads"):
            refuse("decoder", decoder.model_type, NO_MEMORY)
        heads = getattr(decoder, "num_key_value_heads", None) or decoder.num_attention_heads
        head_size = getattr(decoder, "head_dim", None) or decoder.hidden_size // decoder.num_attention_heads
        roles = 1 if config.shared_key_value else 2
        # With one shared slot this is the original's layout: layer l reads rows [l * hidden, (l + 1) * hidden).
        self.shape = (decoder.num_hidden_layers, roles, heads, config.memory_slots, head_size)
        size = decoder.num_hidden_layers * roles * heads * config.memory_slots * head_size
        self.linear = nn.Linear(config.learned_size, size, bias=False)

    def forward(self, latents: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Keys and values for each layer, `[batch, heads, slots, head size]`."""
        return self.by_layer(self.linear(latents))

    def by_layer(self, slots: Tensor) -> list[tuple[Tensor, Tensor]]:
        layers = [layer.unbind(1) for layer in slots.unflatten(-1, self.shape).unbind(1)]
        return [(roles[0], roles[-1]) for roles in layers]
