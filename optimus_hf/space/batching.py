"""Rows in batches of similar length."""

from collections.abc import Iterator, Sequence

_TOKENS_PER_ROW = 24  # batches of longer sentences get fewer rows, so that memory stays level


def batches(lengths: Sequence[int], size: int) -> Iterator[list[int]]:
    """Row numbers in batches of at most `size`, longest first. Rows of equal length keep their order."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    start = 0
    while start < len(order):
        fitting = size * _TOKENS_PER_ROW // lengths[order[start]]
        rows = order[start : start + max(1, min(size, fitting))]
        yield rows
        start += len(rows)
