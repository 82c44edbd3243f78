"""`optimus-hf reconstruct`."""

import logging
import os
import re
from argparse import ArgumentParser, Namespace

from ..space.changes import marked
from . import flags
from .output import Result, add_output_options, output_path, printed_or_saved

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_text(parser)
    add_output_options(parser)
    flags.add_refinement(parser, "off")
    flags.add_model(parser)
    flags.add_decoding(parser)


def run(args: Namespace) -> Result:
    options, output = flags.decoding(args) | flags.refinement(args), output_path(args)
    space, sentences = flags.open_space_and_text(args)
    written = space.reconstruct(sentences, **options)
    result = printed_or_saved(output, text=sentences, reconstruction=written)
    if changed := sum(map(str.__ne__, sentences, written)):
        could_refine = not options.get("refine") and not space.model.config._has_wording
        remedy = " --refine searches for latents that decode exactly." * could_refine
        logger.warning(f"{changed:,} of {len(sentences):,} sentences came back changed.{remedy}")
    if output is None:
        result.on_terminal = map(_marked, sentences, written)
    return result


def _marked(source: str, written: str) -> str:
    """The line to print, with its changed words in red and underlined or, where colour is unwanted, in brackets."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    marks = ("[", "]") if plain else ("\x1b[4;31m", "\x1b[0m")
    return marked(_visible(source), _visible(written), *marks)


def _visible(text: str) -> str:
    """One line, with control characters spelled out, so that no text can forge a mark or hide one."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], " ".join(text.splitlines()))
