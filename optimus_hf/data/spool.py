"""Going through more rows than fit in memory, several times."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import TemporaryFile, gettempdir
from typing import Generic, TypeVar

T = TypeVar("T")

_CHUNK = 256


class Spool(Generic[T]):
    """All of `items`, taken now and kept in a temporary file that has no name. A pipe could be read only once."""

    def __init__(self, items: Iterable[T]) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as this object)
        weakref.finalize(self, self._file.close)
        self._count, self._sizes = 0, []
        for chunk in chunked(items, _CHUNK):
            content = memoryview(pickle.dumps(chunk))
            self._count += len(chunk)
            self._sizes.append(len(content))
            try:
                while content:
                    content = content[self._file.write(content) :]
            except OSError as error:
                remedy = "Free some space there, or set TMPDIR to another folder."
                raise OSError(f"A temporary file in {gettempdir()} could not be written: {error}. {remedy}") from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        place = 0
        for size in self._sizes:
            self._file.seek(place)
            place += size
            yield from pickle.loads(self._file.read(size))


def chunked(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.10 lacks."""
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
