"""The `optimus-hf` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

Neither torch nor transformers is imported here until a subcommand has been named, so that `--help` is quick.
"""

import argparse
import atexit
import gc
import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from importlib.metadata import version

COMMANDS = {
    "train": "train a text VAE on a file of sentences, or on the built-in corpus",
    "split": "turn documents or paragraphs into files of sentences",
    "evaluate": "measure a model on held-out sentences",
    "preview": "show what would be read from a file, a folder or a dataset",
    "encode": "turn sentences into latent vectors",
    "embed": "turn sentences into unit vectors for search, clustering and classifiers",
    "reconstruct": "encode sentences, then decode them",
    "edit": "rewrite sentences along a named direction, or as a file of examples shows",
    "vary": "say the same in other words, or add such rows to a labelled file",
    "interpolate": "walk from one sentence to another",
    "analogy": "A is to B as C is to what?",
    "sample": "write new sentences",
    "condition": "learn the labels of a file on top of a model, for sample --label and transfer",
    "transfer": "rewrite sentences towards a label",
    "conjugate": "put words into another tense, with a character CVAE",
    "plot": "draw training curves, KL per dimension, or a map of sentences",
    "demo": "serve a web page for trying a model",
    "export": "copy a model as a small delta, as a full folder that loads offline, or for sentence-transformers",
    "convert": "convert a checkpoint of the original Optimus code",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 for success, 1 for a run that failed, and 2 for bad input."""
    atexit.register(gc.freeze)  # or Python spends its last second collecting torch's and transformers' modules
    for stream in (sys.stdout, sys.stderr):  # Windows gives a file or a pipe a code page, which lacks most letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    name, args = _parse(list(sys.argv[1:] if argv is None else argv))
    from ..cpu.heap import small_kernel_caches

    try:
        # Trainer prints its logs, and only results belong on standard output.
        with redirect_stdout(sys.stderr), _messages(verbose=name == "preview"), small_kernel_caches():
            result = import_module(f".{name}", __name__).run(args)
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        print(f"optimus-hf {name}: error: {error}", file=sys.stderr)
        return 1 if isinstance(error, FloatingPointError) else 2
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not re.search("out of memory|allocate memory", str(error)):
            raise
        remedy = "Lower the batch size, or choose a smaller model."
        print(f"optimus-hf {name}: error: Out of memory. {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"optimus-hf {name}: interrupted.", file=sys.stderr)
        return 130
    if result is None:  # under torchrun, only the first process reports
        return 0
    try:
        lines = result.on_terminal if result.on_terminal is not None and sys.stdout.isatty() else result.lines
        sys.stdout.writelines(_as_json(result.value) if args.json else (f"{line}\n" for line in lines))
        sys.stdout.flush()
    except BrokenPipeError:  # as in `optimus-hf sample -n 100 | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _as_json(value: object) -> Iterator[str]:
    """One line, in pieces. An iterator is written as a list, and is never all in memory."""
    if isinstance(value, Iterator):
        yield "["
        yield from (", " * bool(index) + json.dumps(item, allow_nan=False) for index, item in enumerate(value))
        yield "]\n"
    else:
        yield json.dumps(value, allow_nan=False) + "\n"


def _parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="optimus-hf", description="Sentences as points in a smooth space.")
    parser.add_argument("--version", action="version", version=version("optimus-hf"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, description in COMMANDS.items():
        # An abbreviation that works today would break as soon as a new flag shared it.
        command = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        if argv[:1] == [name]:  # only this command's imports are paid for
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            import_module(f".{name}", __name__).add_arguments(command)
            return name, command.parse_intermixed_args(argv[1:])
    parser.parse_args(argv)  # it prints the help or the version, or says what is wrong, and exits
    parser.error("the command comes first")


@contextmanager
def _messages(verbose: bool) -> Iterator[None]:
    """Show this package's notices on standard error, without transformers' bars for reading and writing weights."""
    from transformers.utils.logging import set_tqdm_hook

    logger, handler = logging.getLogger("optimus_hf"), logging.StreamHandler(sys.stderr)
    level, said = logger.level, set()

    def is_news(record: logging.LogRecord) -> bool:
        """A stream is read several times, and by every process."""
        message = record.getMessage()
        new = message not in said and os.environ.get("RANK", "0") == "0"
        said.add(message)
        return new

    handler.addFilter(is_news)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)  # the reader logs its choice of columns at DEBUG
    hook = set_tqdm_hook(lambda make_bar, args, kwargs: make_bar(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        set_tqdm_hook(hook)
