"""The wording: the part of z that stores a sentence's tokens. Nothing in it is learned, and it is not in the paper.

    z = [ learned | anchor | code ]

The code gives each token six digits in base 9, after six that hold a checksum. A code that fails its checksum is blank:
zero, noise, and any mixture of different sentences. The anchor repeats the learned part as it was encoded, which tells
how far z has been moved since. Its signs are flipped by a hash of the tokens. Otherwise a direction averaged from whole
vectors would move it along with the learned part, and so seem no move at all.

A token's digits are those of its id plus one, lowest first, with 5 to 8 written as −4 to −1, and divided by 4. Zeros
follow the last token. All the places' values, as little-endian 32-bit integers, are hashed with SHAKE128. The checksum
is its first four bytes, modulo 531,440, plus one, and each odd byte after those flips a sign of the anchor.

Users keep vectors, so none of this may ever change.
"""

import hashlib
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_BASE, _DIGITS = 9, 6
_STEP = 0.25  # between two values of a digit. They run from −1 to 1, and are exact in 16 bits.
MAX_VOCABULARY = _BASE**_DIGITS - 1
EMPTY = -1
ROOM_TO_GROW = 12  # tokens, by which an edit may outrun its wording
# A move whose root mean square is at most this is rounding. The learned part's own is about 1.
UNMOVED = 0.01


@dataclass(frozen=True, eq=False)
class Wording:
    """What a batch of latents says beside its learned part."""

    tokens: Tensor  # [batch, longest], EMPTY after a row's end, and in all of a blank row
    move: Tensor  # [batch, learned]

    @property
    def lengths(self) -> Tensor:
        return (self.tokens != EMPTY).sum(1)

    @property
    def distance(self) -> Tensor:
        """The root mean square of each move, `[batch]`."""
        return self.move.norm(dim=1) / self.move.shape[1] ** 0.5

    @property
    def is_unmoved(self) -> Tensor:
        """Whether each row has a wording and lies where it was encoded, so that it stands for exactly those tokens."""
        return (self.lengths > 0) & (self.distance <= UNMOVED)

    @property
    def is_moved(self) -> Tensor:
        """Whether each row has a wording that is only a draft."""
        return (self.lengths > 0) & (self.distance > UNMOVED)

    def sentences(self) -> list[list[int]]:
        return [[token for token in row if token != EMPTY] for row in self.tokens.tolist()]

    def select(self, rows: Tensor | list[int]) -> "Wording":
        return Wording(self.tokens[rows], self.move[rows])


def code_size(capacity: int) -> int:
    """The width of a code that holds `capacity` tokens."""
    return _DIGITS * (capacity + 1)


def with_wording(learned: Tensor, tokens: Tensor, capacity: int) -> Tensor:
    """Whole latents, from learned parts and `tokens` `[batch, length]`. Only the first `capacity` tokens are kept."""
    numbers = F.pad(tokens + 1, (0, capacity - tokens.shape[1]))
    checksums, signs = _hashes(numbers, learned.shape[1])
    numbers = torch.cat([checksums[:, None], numbers], 1)
    digits = numbers[..., None] // _places(tokens) % _BASE
    code = _STEP * ((digits + _BASE // 2) % _BASE - _BASE // 2)  # centred, with 0 for 0
    return torch.cat([learned, signs * learned.detach(), code.flatten(1).to(learned)], 1)


def with_blank(learned: Tensor, latent_size: int) -> Tensor:
    """Whole latents with a blank wording. Those of a model with no wording come back as they are."""
    return F.pad(learned, (0, latent_size - learned.shape[-1]))


def read_wording(latents: Tensor, learned_size: int, vocabulary: int) -> Wording:
    learned, anchor, code = latents.float().tensor_split([learned_size, 2 * learned_size], 1)
    digits = (code.detach() / _STEP).round().clamp(-(_BASE // 2), _BASE // 2).long() % _BASE
    numbers = (digits.unflatten(1, (-1, _DIGITS)) * _places(digits)).sum(2)
    stored, numbers = numbers[:, 0], numbers[:, 1:]
    checksums, signs = _hashes(numbers, learned_size)
    intact = (stored == checksums) & (numbers <= vocabulary).all(1)
    tokens = (numbers * intact[:, None] - 1)[:, : int((intact * (numbers > 0).sum(1)).max())]
    return Wording(tokens, learned - signs * anchor)


def _places(like: Tensor) -> Tensor:
    return _BASE ** torch.arange(_DIGITS, device=like.device)


def _hashes(numbers: Tensor, signs: int) -> tuple[Tensor, Tensor]:
    """Each row's checksum, which is never 0, and its `signs`. Sums of codes would pass a checksum that is a sum."""
    rows = numbers.cpu().numpy().astype("<u4")
    digests = [hashlib.shake_128(row.tobytes()).digest(4 + signs) for row in rows]
    checksums = [int.from_bytes(digest[:4], "little") % MAX_VOCABULARY + 1 for digest in digests]
    return numbers.new_tensor(checksums), 1 - 2 * (numbers.new_tensor([list(digest[4:]) for digest in digests]) % 2)
