"""What `optimus-hf train` starts from: the rows of its files, and a model with its processor."""

import logging
from argparse import Namespace
from collections import Counter
from typing import Any

from ..checkpoints.loading import load_pretrained
from ..data.grammar import Factors, all_factors
from ..data.loading import Row
from ..models.auto import LstmProcessor, LstmVAE, OptimusForVAE, OptimusProcessor, Seq2SeqCVAE, Seq2SeqCVAEProcessor
from ..models.optimus.backbones import load_tokenizer
from ..models.sources import locate, read_settings
from ..training.arguments import VAETrainingArguments
from ..training.recipes import Recipe
from .options import fitting_rows, read_file, read_table_of_forms

logger = logging.getLogger(__name__)

# The ends of the interpolation that closes a run on the built-in grammar. They are kept out of training.
PATH_ENDS = (
    Factors("girl", "singular", "sing", "past", "in the garden").text,
    Factors("sailor", "plural", "sleep", "future", "on the beach").text,
)


class SentenceFiles:
    unit = "sentence(s)"

    def __init__(self, args: Namespace) -> None:
        self.args = args
        if args.file is None:
            rows = [Row(line, factors.text) for line, factors in enumerate(all_factors(), 1)]
            self.rows = [row for row in rows if row.text not in PATH_ENDS]
        else:
            self.rows = read_file(args.file, args)
        self.held_out = None if args.eval_file is None else read_file(args.eval_file, args)
        self.texts, self.size = [row.text for row in self.rows], len(self.rows)

    def datasets(self, processor: Any) -> tuple[list[Any], list[Any] | None]:
        def fitting(rows: list[Row], source: str) -> list[str]:
            return [row.text for row in fitting_rows(rows, source, processor, args.drop_long, args.max_length)]

        args = self.args
        training = fitting(self.rows, args.file or "the built-in corpus")
        if labels := Counter(row.label for row in self.rows if row.label is not None):
            logger.info(f"The file has {len(labels):,} label(s), which this training does not use.")
        return training, None if self.held_out is None else fitting(self.held_out, args.eval_file)


class FormFiles:
    unit = "pair(s) of forms"

    def __init__(self, args: Namespace, recipe: Recipe) -> None:
        if args.file is None:
            raise ValueError("A CVAE needs a table of forms, with rows such as: walk walks walking walked")
        if args.max_length is not None or args.drop_long:
            raise ValueError("--max-length and --drop-long apply to files of sentences. Leave them out for a CVAE.")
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
