"""`optimus-hf encode`."""

from argparse import ArgumentParser, Namespace

from ..space import LatentSpace
from . import flags, vectors
from .output import Result


def add_arguments(parser: ArgumentParser) -> None:
    vectors.add_arguments(parser)
    flags.add_refinement(parser, "off")
    flags.add_model(parser)


def run(args: Namespace) -> Result:
    return vectors.vectors_of(args, LatentSpace.encode, **flags.refinement(args))
