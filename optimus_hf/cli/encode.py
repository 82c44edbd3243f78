"""`optimus-hf encode`."""

import logging
from argparse import ArgumentParser, Namespace
from io import BytesIO
from pathlib import Path

import numpy as np

from ..saving.atomic import replacing_file
from .destinations import check_output_file
from .options import (
    add_condition_option,
    add_model_options,
    add_refinement_options,
    add_text_options,
    open_space_and_text,
    refinement_options,
)
from .result import Result

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser)
    parser.add_argument("--output", metavar="F.npy", help="save a float32 array, a row for each sentence")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")
    add_condition_option(parser)
    add_refinement_options(parser, "off")
    add_model_options(parser)


def run(args: Namespace) -> Result:
    output = None if args.output is None else Path(args.output).expanduser()
    if output is not None:
        if output.suffix != ".npy":
            raise ValueError(f"--output writes a NumPy file, so its name must end in .npy; got {args.output!r}.")
        check_output_file(output, args.overwrite)
    options = refinement_options(args)
    space, sentences = open_space_and_text(args)
    means = space.encode(sentences, condition=args.condition, **options).numpy()
    value = means.tolist() if args.json else None
    if output is None:
        return Result(value, (" ".join(map(str, row)) for row in means))
    np.save(content := BytesIO(), means)  # given a file, NumPy does not notice that its last write failed
    with replacing_file(output) as draft:
        draft.write_bytes(content.getbuffer())
    logger.info(f"Saved {len(means):,} vector(s) of size {space.latent_size} in {output}.")
    return Result(value, [])
