"""What `encode` and `embed` share: a vector for each sentence, printed or saved."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from ..data.spool import Spool
from ..saving.atomic import replacing_file
from ..space import LatentSpace
from . import flags
from .chunks import CHUNK, in_chunks
from .output import Result, add_output_options, output_path
from .texts import open_space_and_rows

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser)
    add_output_options(parser, "F.npy", "save a float32 array, a row for each sentence")
    flags.add_condition(parser)


def vectors_of(args: Namespace, method: Callable[..., Tensor], **options: object) -> Result:
    """`method` is one of `LatentSpace`'s."""
    output = output_path(args, [".npy"], "a NumPy file")
    space, rows = open_space_and_rows(args)

    def work(space: LatentSpace, texts: list[str]) -> np.ndarray:
        return method(space, texts, condition=args.condition, **options).numpy()

    vectors: Iterable[np.ndarray] = in_chunks(work, space, rows, max(CHUNK, space.batch_size), "Encoding")
    if output is None or args.json:  # nothing is printed until all is done
        vectors = Spool(vectors)
    if output is not None:
        _save(output, vectors, len(rows))
    lines = (" ".join(map(str, vector)) for vector in (vectors if output is None else ()))
    return Result((vector.tolist() for vector in vectors), lines)


def _save(path: Path, vectors: Iterable[np.ndarray], count: int) -> None:
    """`np.save` needs the whole array, and does not notice that its last write to a file failed."""
    with replacing_file(path) as draft, draft.open("wb") as file:
        for index, vector in enumerate(vectors):
            if index == 0:
                header = np.lib.format.header_data_from_array_1_0(vector) | {"shape": (count, len(vector))}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(vector.tobytes())
    logger.info(f"Saved {count:,} vector(s) of size {len(vector)} in {path}.")
