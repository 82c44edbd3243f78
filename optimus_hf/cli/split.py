"""`optimus-hf split`."""

import math
from argparse import ArgumentParser, Namespace

from ..data.splitting import split_documents
from . import flags
from .output import Result

_BINS, _BAR = 8, 40


def add_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(**split_documents.__kwdefaults__ or {})
    parser.add_argument("file", metavar="FILE", help="a document or paragraph in each row: a file, folder or Hub id")
    parser.add_argument("--output-dir", required=True, help="a new folder for the files of sentences")
    parser.add_argument("--language", help="the code of the text's language (default: %(default)s)")
    parser.add_argument("--max-words", type=int, help="drop longer sentences (default: %(default)s)")
    parser.add_argument("--min-words", type=int, help="drop shorter ones, such as headings (default: %(default)s)")
    parser.add_argument("--join-lines", action="store_true", help="for wrapped text: an empty line ends a paragraph")
    parser.add_argument("--shard-size", type=int, help="sentences in a file (default: %(default)s)")
    parser.add_argument("--workers", type=int, help="default: the cores, up to 8")
    flags.add_files(parser)


def run(args: Namespace) -> Result:
    counts = split_documents(**flags.keywords(args))
    short = f", and {counts['too_short']:,} of fewer than {args.min_words}" * (args.min_words > 1)
    lines = [
        f"Kept {counts['kept']:,} of {sum(counts['words'].values()):,} sentences from {counts['documents']:,} "
        f"documents, in {counts['files']:,} file(s) in {args.output_dir}.",
        f"Dropped {counts['too_long']:,} of more than {args.max_words} words{short}.",
    ]
    return Result(counts, lines + _histogram(counts["words"], args.max_words))


def _histogram(lengths: dict[int, int], max_words: int) -> list[str]:
    top = min(max_words, max(lengths))
    width = math.ceil(top / _BINS)
    spans = [(start, min(start + width - 1, top)) for start in range(1, top + 1, width)]
    bins = {f"{low}-{high}": sum(n for words, n in lengths.items() if low <= words <= high) for low, high in spans}
    bins[f"over {top}"] = sum(n for words, n in lengths.items() if words > top)
    scale = _BAR / max(bins.values())
    rows = [f"{name:>9} {n:>12,} {'#' * math.ceil(n * scale)}".rstrip() for name, n in bins.items()]
    return [f"{'words':>9} {'sentences':>12}", *rows]
