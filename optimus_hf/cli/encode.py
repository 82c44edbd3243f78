"""`optimus-hf encode`."""

import logging
from argparse import ArgumentParser, Namespace
from io import BytesIO
from pathlib import Path

import numpy as np

from ..saving.atomic import replacing_file
from ..saving.destinations import check_output_file
from . import flags
from .output import Result

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser)
    parser.add_argument("--output", metavar="F.npy", help="save a float32 array, a row for each sentence")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")
    flags.add_condition(parser)
    flags.add_refinement(parser, "off")
    flags.add_model(parser)


def run(args: Namespace) -> Result:
    output = None if args.output is None else Path(args.output).expanduser()
    if output is not None:
        if output.suffix != ".npy":
            raise ValueError(f"--output writes a NumPy file, so its name must end in .npy; got {args.output!r}.")
        check_output_file(output, args.overwrite)
    options = flags.refinement(args)
    space, sentences = flags.open_space_and_text(args)
    means = space.encode(sentences, condition=args.condition, **options).numpy()
    value = means.tolist() if args.json else None
    if output is None:
        return Result(value, (" ".join(map(str, row)) for row in means))
    np.save(content := BytesIO(), means)  # given a file, NumPy does not notice that its last write failed
    with replacing_file(output) as draft:
        draft.write_bytes(content.getbuffer())
    logger.info(f"Saved {len(means):,} vector(s) of size {space.latent_size} in {output}.")
    return Result(value, [])
