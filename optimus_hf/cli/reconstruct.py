"""`optimus-hf reconstruct`."""

import logging
from argparse import ArgumentParser, Namespace

from ..models.sentences import tidy
from . import flags
from .marks import marked_line
from .output import Result, add_output_options, output_path, printed_or_saved
from .texts import open_space_and_text

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser, what=flags.PARAGRAPHS_HELP)
    add_output_options(parser)
    flags.add_refinement(parser, "off")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args)
    space, sentences = open_space_and_text(args, paragraphs=True)
    written = space.reconstruct(sentences, **options)
    result = printed_or_saved(output, text=sentences, reconstruction=written)
    if changed := sum(map(str.__ne__, map(tidy, sentences), map(tidy, written))):
        could_refine = not options.get("refine") and not space.model.config._has_wording
        remedy = " --refine searches for latents that decode exactly." * could_refine
        logger.warning(f"{changed:,} of {len(sentences):,} sentences came back changed.{remedy}")
    if output is None:
        result.on_terminal = map(marked_line, sentences, written)
    return result
