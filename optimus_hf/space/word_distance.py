"""Edit distances between many sentences at once, ignoring case and punctuation."""

import re

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_WORD = re.compile(r"\w+(?:['’]\w+)*")


def units_of(text: str, letters: bool = False) -> tuple[str, ...]:
    """The words of `text` in lower case, or their letters."""
    words = _WORD.findall(text.casefold())
    return tuple("".join(words) if letters else words)


def edit_distances(these: list[tuple[str, ...]], those: list[tuple[str, ...]]) -> Tensor:
    """The Levenshtein distance of every pair, `[these, those]`. A search needs too many to take them one by one."""
    numbers: dict[str, int] = {}

    def padded(rows: list[tuple[str, ...]]) -> tuple[Tensor, Tensor]:
        ids = [torch.tensor([numbers.setdefault(unit, len(numbers)) for unit in row], dtype=torch.int) for row in rows]
        return pad_sequence(ids, batch_first=True), torch.tensor([len(row) for row in rows])

    (ours, our_lengths), (theirs, their_lengths) = padded(these), padded(those)
    places = torch.arange(theirs.shape[1] + 1, dtype=torch.int)
    table = places.expand(len(these), len(those), -1)  # one row of the usual table, for each pair
    distances = their_lengths.int().repeat(len(these), 1)
    for place, units in enumerate(ours.T, 1):
        replaced = table[..., :-1] + (units[:, None, None] != theirs)
        table = torch.cat([table[..., :1] + 1, torch.minimum(replaced, table[..., 1:] + 1)], 2)
        table = (table - places).cummin(2).values + places  # insertions
        ended = our_lengths == place
        distances[ended] = table[ended][:, torch.arange(len(those)), their_lengths]
    return distances
