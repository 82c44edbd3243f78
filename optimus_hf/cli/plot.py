"""`optimus-hf plot`."""

import json
import logging
import random
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..checks import check_integer, check_seed
from ..data.inputs import fitting_rows
from ..data.loading import Row
from ..models.loading import architecture_of
from ..plots.curves import plot_training
from ..plots.dimensions import plot_kl_per_dimension
from ..plots.latent_map import MAX_POINTS, METHODS, plot_latent_map
from ..saving.atomic import finish_save, replacing_file
from ..saving.destinations import check_output_file
from . import flags
from .output import Result

logger = logging.getLogger(__name__)

_FORMATS = (".png", ".svg", ".pdf")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "picture",
        choices=("training", "kl", "map"),
        help="training: beta, KL and reconstruction against steps; kl: KL per dimension; map: sentences by label",
    )
    parser.add_argument("source", metavar="SOURCE", help="for training, a run's folder; else a file of sentences")
    parser.add_argument("--output", help="a .png, .svg or .pdf file (default: the picture's name, as .png)")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")
    parser.add_argument("--method", choices=METHODS, default="tsne", help="the map's projection (default: tsne)")
    parser.add_argument(
        "--max-sentences", type=int, default=2000, help="a random subset of a longer file (default: 2000)"
    )
    parser.add_argument("--drop-long", action="store_true", help="leave out sentences too long for the model")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    flags.add_files(parser, forms=True)
    flags.add_model(parser)


def run(args: Namespace) -> Result:
    output = Path(args.output or f"{args.picture}.png").expanduser()
    if output.suffix.lower() not in _FORMATS:
        raise ValueError(f"--output must end in {', '.join(_FORMATS)}; got {args.output!r}.")
    check_output_file(output, args.overwrite)
    figure = _of_run(Path(args.source).expanduser()) if args.picture == "training" else _of_sentences(args)
    with replacing_file(output) as draft:
        _save(figure, draft)
    return Result([str(output)], [f"Saved {output}."])


def _save(figure: Figure, output: Path) -> None:
    # Text in an SVG stays text, which the viewer draws with its own fonts.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure.savefig(output, dpi=150)
    messages = dict.fromkeys(str(warning.message) for warning in caught)
    for message in messages:
        if not message.startswith(("Glyph ", "Matplotlib currently does not support")):
            logger.warning(message)
    if output.suffix.lower() != ".svg" and any(message.startswith("Glyph ") for message in messages):
        logger.warning("matplotlib's font lacks some characters of the labels. Save the picture as .svg to read them.")


def _of_run(source: Path) -> Figure:
    finish_save(source)
    path = source / "trainer_state.json" if source.is_dir() else source
    remedy = "Pass the output folder of `optimus-hf train`, or one of its checkpoints."
    if not path.is_file():
        raise ValueError(f"There is no {path}. {remedy}")
    try:
        history = list(json.loads(path.read_bytes())["log_history"])
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} holds no training logs. {remedy}") from None
    return plot_training(history)


def _of_sentences(args: Namespace) -> Figure:
    check_integer("--max-sentences", args.max_sentences, 3, MAX_POINTS)
    check_seed(args.seed)
    if of_forms := architecture_of(args.model).reads_forms:
        space = flags.open_space(args)
        table = enumerate(flags.reader(args).table(args.source, space.conditions).rows, 1)
        rows = [Row(line, *named) for line, forms in table for named in zip(forms, space.conditions, strict=True)]
    else:
        rows = flags.reader(args).rows(args.source)
        space = flags.open_space(args)
    rows = fitting_rows(rows, args.source, space.processor, args.drop_long)
    if len(rows) > args.max_sentences:
        logger.info(f"Plotting {args.max_sentences:,} of {len(rows):,} sentences, chosen at random (--max-sentences).")
        rows = random.Random(args.seed).sample(rows, args.max_sentences)
    labels = [row.label for row in rows]
    posterior = space.posterior([row.text for row in rows], condition=labels if of_forms else None).learned
    if args.picture == "kl":
        if space.model.config.deterministic:
            raise ValueError("This model has no posterior, so it has no KL to plot. Plot its map instead.")
        return plot_kl_per_dimension(space.model.kl(posterior), space.model.config.kl_threshold)
    return plot_latent_map(posterior.mean, labels, args.method, args.seed)
