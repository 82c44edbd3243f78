"""Which of the decoder's tokens are alike, by the cosine of their centred embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...cpu.linear import onednn_computes, onednn_linear

NEIGHBOURS = 12
_SHORTLIST = 16
_TOKENS_AT_ONCE = 256


class Neighbours:
    """A view of an embedding matrix. It finds a token's neighbours when first asked, and remembers them."""

    @torch.no_grad()
    def __init__(self, weight: Tensor) -> None:
        self.weight, self._version = weight.detach(), _version_of(weight)
        self._centre = self.weight.mean(0, dtype=torch.float32)
        pieces = self.weight.split(_TOKENS_AT_ONCE)
        self._norms = torch.cat([(piece.float() - self._centre).norm(dim=1) for piece in pieces]).clamp_min(1e-12)
        with torch.inference_mode(False):  # the table outlives the call, and is written to later
            self._table = torch.full((len(weight), NEIGHBOURS), -1, device=weight.device)

    def describes(self, weight: Tensor) -> bool:
        return self._version == _version_of(weight)

    def vectors(self, tokens: Tensor) -> Tensor:
        """Of unit length, in float32."""
        return (self.weight[tokens].float() - self._centre) / self._norms[tokens, None]

    @torch.no_grad()
    def likeness(self, vectors: Tensor) -> Tensor:
        """The product of each of `vectors` `[n, hidden]` with every token's unit vector."""
        with torch.autocast(vectors.device.type, enabled=False):
            vectors = vectors.float()
            linear = onednn_linear if onednn_computes(self.weight) else F.linear
            products = linear(vectors.to(self.weight), self.weight) - (vectors @ self._centre)[:, None]
        return products / self._norms

    def nearest_to(self, vectors: Tensor, count: int) -> Tensor:
        return self.likeness(vectors).topk(count).indices

    def of(self, tokens: Tensor) -> Tensor:
        """`[*tokens.shape, NEIGHBOURS]`, nearest first. A token is not its own neighbour."""
        unknown = tokens[self._table[tokens].amin(-1) < 0].unique()  # another thread may be halfway through a row
        for some in unknown.split(_TOKENS_AT_ONCE) if len(unknown) else ():
            vectors = self.vectors(some)
            shortlist = self.nearest_to(vectors, _SHORTLIST)
            # A matrix product rounds by the size of its batch. This does not, so a resumed run finds the same order.
            cosines = (self.vectors(shortlist) * vectors[:, None]).sum(2).masked_fill(shortlist == some[:, None], -2)
            self._table[some] = shortlist.gather(1, cosines.topk(NEIGHBOURS).indices)
        return self._table[tokens]


def _version_of(weight: Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version
