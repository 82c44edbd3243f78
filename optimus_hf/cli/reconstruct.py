"""`optimus-hf reconstruct`."""

import logging
import os
import re
from argparse import ArgumentParser, Namespace

from ..space.changes import marked
from .csv_output import add_output_options, output_path, printed_or_saved
from .options import (
    add_decoding_options,
    add_model_options,
    add_refinement_options,
    add_text_options,
    decoding_options,
    open_space_and_text,
    refinement_options,
)
from .result import Result

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_text_options(parser)
    add_output_options(parser)
    add_refinement_options(parser, "off")
    add_model_options(parser)
    add_decoding_options(parser)


def run(args: Namespace) -> Result:
    options, output = decoding_options(args) | refinement_options(args), output_path(args)
    space, sentences = open_space_and_text(args)
    written = space.reconstruct(sentences, **options)
    result = printed_or_saved(output, text=sentences, reconstruction=written)
    if changed := sum(map(str.__ne__, sentences, written)):
        remedy = (
            "" if options.get("refine") or space._has_wording else " --refine searches for latents that decode exactly."
        )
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
