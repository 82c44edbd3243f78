"""What `optimus-hf train` starts from: the rows of its files, and a model with its processor."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from ..checkpoints.loading import load_pretrained
from ..data.collator import some_texts
from ..data.grammar import Factors, all_factors
from ..data.loading import Row
from ..data.streams import sentence_stream
from ..models.auto import LstmProcessor, LstmVAE, OptimusForVAE, OptimusProcessor, Seq2SeqCVAE, Seq2SeqCVAEProcessor
from ..models.optimus.backbones import load_tokenizer
from ..saving.sources import locate, read_settings
from ..training.arguments import VAETrainingArguments
from ..training.recipes import Recipe
from .options import fitting_rows, read_file, read_options, read_table_of_forms
from .train_options import given_training_flags

logger = logging.getLogger(__name__)

# The ends of the interpolation that closes a run on the built-in grammar. They are kept out of training.
PATH_ENDS = (
    Factors("girl", "singular", "sing", "past", "in the garden").text,
    Factors("sailor", "plural", "sleep", "future", "on the beach").text,
)
_SHUFFLED_ROWS = 10_000
_VOCABULARY_ROWS = 100_000
_HOPELESS_ROWS = 1000


def _held_out(args: Namespace) -> list[Row] | None:
    if args.eval_file is None:
        return None
    same = args.eval_file == args.file
    if same and args.eval_split in (None, args.split):
        logger.warning("--eval-file is the training data. Pass other sentences or, for a Hub dataset, --eval-split.")
    choice = {"split": args.eval_split, "dataset_config": args.dataset_config if same or args.eval_split else None}
    return read_file(args.eval_file, Namespace(**vars(args) | choice))


class SentenceFiles:
    unit = "sentence(s)"

    def __init__(self, args: Namespace) -> None:
        self.args = args
        if args.file is None:
            rows = [Row(line, factors.text) for line, factors in enumerate(all_factors(), 1)]
            self.rows = [row for row in rows if row.text not in PATH_ENDS]
        else:
            self.rows = read_file(args.file, args)
        self.held_out = _held_out(args)
        self.texts, self.size = [row.text for row in self.rows], len(self.rows)

    def datasets(self, processor: Any) -> tuple[list[Any], list[Any] | None]:
        def fitting(rows: list[Row], source: str) -> list[str]:
            return [row.text for row in fitting_rows(rows, source, processor, args.drop_long, args.max_length)]

        args = self.args
        training = fitting(self.rows, args.file or "the built-in corpus")
        if labels := Counter(row.label for row in self.rows if row.label is not None):
            logger.info(f"The file has {len(labels):,} label(s), which this training does not use.")
        return training, None if self.held_out is None else fitting(self.held_out, args.eval_file)


class StreamedFiles:
    unit, size = "sentences", None

    def __init__(self, args: Namespace) -> None:
        if args.file is None:
            raise ValueError("--streaming needs a FILE: a file, a folder, a glob or a Hub id.")
        self.args, self.options = args, read_options(args)
        self.stream = sentence_stream(args.file, self.options)
        if not any(islice(self.stream, 1)):
            raise ValueError(f"{args.file} holds no sentences. Give it one sentence for each line or row.")
        self.held_out = _held_out(args)

    @property
    def texts(self) -> list[str]:
        logger.info(f"The vocabulary comes from the first {_VOCABULARY_ROWS:,} rows or so. --tokenizer gives another.")
        return some_texts(self._shuffled(self.stream), _VOCABULARY_ROWS, 0)

    def datasets(self, processor: Any) -> tuple[Any, list[Any] | None]:
        args = self.args
        keep = partial(_short_enough, processor, args.max_length or processor.max_length)
        stream = self._shuffled(sentence_stream(args.file, self.options, keep))
        if self.held_out is None:
            return stream, None
        rows = fitting_rows(self.held_out, args.eval_file, processor, args.drop_long, args.max_length)
        return stream, [row.text for row in rows]

    def _shuffled(self, stream: Any) -> Any:
        flags = given_training_flags(self.args)
        if flags.get("train_sampling_strategy") == "sequential":
            return stream
        return stream.shuffle(
            flags.get("data_seed", flags.get("seed", VAETrainingArguments.seed)), buffer_size=_SHUFFLED_ROWS
        )


def _short_enough(processor: Any, limit: int, rows: Iterator[Row]) -> Iterator[Row]:
    """A stream cannot be checked beforehand, and one long row should not end a run after hours."""
    read = dropped = 0
    for row in rows:
        read += 1
        # No tokenizer makes more than a token of an ASCII character, and few rows need a closer look.
        if (row.text.isascii() and len(row.text) + 4 <= limit) or processor.count_tokens(row.text)[0] <= limit:
            yield row
            continue
        dropped += 1
        if dropped == 1:
            logger.warning(f"{row.place} is over the limit of {limit} tokens. Such rows are left out of a stream.")
        if dropped == read == _HOPELESS_ROWS:
            raise ValueError(f"{row.source}: its first {read:,} rows are all too long. Run `optimus-hf split` on it.")
    if dropped:
        logger.warning(f"{row.source}: left out {dropped:,} of {read:,} rows as too long.")


class FormFiles:
    unit = "pair(s) of forms"

    def __init__(self, args: Namespace, recipe: Recipe) -> None:
        if args.file is None:
            raise ValueError("A CVAE needs a table of forms, with rows such as: walk walks walking walked")
        if args.max_length is not None or args.drop_long or args.streaming:
            raise ValueError("--max-length, --drop-long and --streaming apply to sentences. Leave them out for a CVAE.")
        given = None if args.conditions is None else [name.strip() for name in args.conditions.split(",")]
        if args.model is not None:
            given = read_settings(locate(args.model))["conditions"]
        self.args, self.pairs = args, args.pairs or str(recipe.pairs)
        table = read_table_of_forms(args.file, args, given)
        self.conditions, self.rows = table.conditions, table.rows
        self.held_out = None if args.eval_file is None else read_table_of_forms(args.eval_file, args, self.conditions)
        self.texts = [word for row in self.rows for word in row]
        self.size = len(self.texts) * (len(self.conditions) if self.pairs == "any" else 1)

    def datasets(self, processor: Any) -> tuple[list[Any], list[Any] | None]:
        def examples(rows: list[list[str]], source: str, pairs: str) -> list[Any]:
            try:
                processor.count_tokens([word for row in rows for word in row], check=True)
            except ValueError as error:
                raise ValueError(f"{source}: {error}") from None
            return processor.examples(rows, pairs)

        training = examples(self.rows, self.args.file, self.pairs)
        return training, None if self.held_out is None else examples(self.held_out.rows, self.args.eval_file, "any")


def open_model(
    args: Namespace, architecture: str, recipe: Recipe, arguments: VAETrainingArguments, files: Any
) -> tuple[Any, Any]:
    processor: Any
    if args.model is not None:
        return load_pretrained(args.model, device="cpu")
    if architecture == "cvae":
        processor = Seq2SeqCVAEProcessor.from_words(files.texts, files.conditions)
        return Seq2SeqCVAE.from_processor(processor, **recipe.model), processor
    if architecture == "lstm":
        if args.tokenizer is None:
            processor = LstmProcessor.from_corpus(files.texts, **recipe.processor)
        else:
            processor = LstmProcessor(load_tokenizer(args.tokenizer))
        return LstmVAE.from_processor(processor, **recipe.model), processor
    if recipe.model.get("add_boundary_tokens") and (arguments.freeze_embeddings or arguments.decoder_tuning != "full"):
        logger.info("The decoder keeps its own start and end tokens: added ones cannot learn in frozen embeddings.")
        recipe.model["add_boundary_tokens"] = recipe.processor["add_boundary_tokens"] = False
    names = recipe.encoder, recipe.decoder
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*names, **recipe.processor)
    return OptimusForVAE.from_encoder_decoder_pretrained(*names, **recipe.model), processor
