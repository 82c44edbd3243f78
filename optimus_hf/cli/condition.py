"""`optimus-hf condition`."""

import logging
from argparse import ArgumentParser, Namespace

from ..checks import check_integer, check_seed
from ..data.rows import printable
from ..models.base import check_storage
from ..saving.destinations import check_model_folder
from ..saving.folders import save_model
from ..saving.sources import locate
from ..space import LatentSpace
from ..tasks.label_conditional import DEFAULT_METHOD, MAX_SENTENCES, MIN_PER_LABEL, LabelConditional, count_labels
from ..tasks.label_generators import GENERATORS
from ..training.checkpoints import overwriting
from . import flags
from .output import Result

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"sentences with labels: {flags.SOURCE_HELP}")
    parser.add_argument("--output-dir", required=True, help="the folder to save the model and its labels in")
    methods = "a prior fitted to each label, or a conditional GAN (default: %(default)s)"
    parser.add_argument("--method", choices=GENERATORS, default=DEFAULT_METHOD, help=methods)
    parser.add_argument("--max-sentences", type=int, default=MAX_SENTENCES, help="to learn from (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    flags.add_files(parser)
    flags.add_model(parser, dtype=False)  # it would round the weights that are saved
    flags.add_storage(parser)


def run(args: Namespace) -> Result:
    check_storage(args.delta, args.quantize)
    check_seed(args.seed)
    folder = check_model_folder(args.output_dir, args.overwrite)
    rows = flags.reader(args).rows(args.file)
    texts = [row.text for row in rows if row.label is not None]
    labels = [row.label for row in rows if row.label is not None]
    if not labels:
        raise ValueError(
            f"{args.file} has no label column, or an empty one. Add one called label, or name it with --label-column."
        )
    if len(labels) < len(rows):
        logger.warning(f"The {len(rows) - len(labels):,} row(s) without a label are left out.")
    check_integer("--max-sentences", args.max_sentences, MIN_PER_LABEL * len(count_labels(labels)))

    space = LatentSpace.from_pretrained(args.model, device=args.device, batch_size=args.batch_size)
    if args.delta:
        space.model._check_delta(folder)
    model = LabelConditional.fit(
        texts, labels, space, method=args.method, max_sentences=args.max_sentences, seed=args.seed
    )
    overwrite, storage = overwriting(folder, locate(args.model)), {"delta": args.delta, "quantize": args.quantize}
    save_model(folder, space.model, space.processor, add=model._write, overwrite=overwrite, **storage)
    logger.info(f"Saved {folder}. Pass it as --model to `sample --label` and `transfer`.")
    return Result(model.counts, [f"{printable(name)}\t{count}" for name, count in model.counts.items()])
