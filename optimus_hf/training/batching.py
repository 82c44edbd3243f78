"""Which rows go in which batch, and what each batch weighs."""

import logging
from collections.abc import Iterable
from typing import Any

from accelerate import Accelerator
from torch import nn
from transformers.trainer_utils import IntervalStrategy, SaveStrategy, has_length

from ..data.collator import characters_of, measure_dataset, some_rows
from ..data.sampler import LengthBucketSampler, LengthBucketStream, start_pass
from ..models.posterior_head import batch_norms
from .arguments import VAETrainingArguments
from .fingerprint import Fingerprint

logger = logging.getLogger(__name__)

_ROWS_CHECKED = 1000  # of a stream, before training


class Batching:
    """`reads_text` is false with a user's own collator, whose rows are not looked into."""

    def __init__(self, args: VAETrainingArguments, model: nn.Module, reads_text: bool) -> None:
        self._args, self._reads_text = args, reads_text
        self._normalises = bool(batch_norms(model))
        self._step_sentences = 0.0  # on one process, or the mean over processes where they differ
        self._filler: Any = None  # a batch that is run only because the other processes have one
        self.grouped_lengths: list[int] = []  # of the training rows, if they are known and batches go by them
        self.fingerprint: Fingerprint | None = None

    @property
    def _groups(self) -> bool:
        """Batch norm over sentences of one length would take length out of the mean in training, and not after."""
        return self._args.train_sampling_strategy == "group_by_length" and not self._normalises

    def check(self, dataset: Any, held_out: list[Any], model: Any, processor: Any, also: Iterable[Any]) -> None:
        """Raise now for whatever would stop the run, and suit the settings to the data. `also` is the rest it reads."""
        args, count = self._args, len(dataset) if has_length(dataset) else None
        if self._reads_text:
            for rows in filter(has_length, held_out):
                measure_dataset(rows, processor, "eval_dataset")
            if count is None:
                _suit_a_stream(args)
                start_pass(dataset, 0)
                dataset = some_rows(dataset, _ROWS_CHECKED, args.seed)
            lengths = measure_dataset(dataset, processor, "train_dataset")
            self.grouped_lengths = lengths if count and self._groups else []
            self.fingerprint = Fingerprint.of(dataset, processor, lengths, also)
            for regularizer in model.regularizers if count else ():
                regularizer.on_data(model, [length - 2 for length in lengths])
            model.config.decode_length = max(model.config.decode_length, *lengths)
        size = args.per_device_train_batch_size
        if self._normalises:
            if size < 2 or count == 1:
                raise ValueError(
                    "Batch norm needs two or more sentences in a batch. Raise per_device_train_batch_size, add "
                    "sentences, or choose another mean_norm."
                )
            may_end_on_one = not self._reads_text if count is None else count % size == 1
            if may_end_on_one and not args.dataloader_drop_last:
                logger.warning("Batch norm cannot train on one sentence, so each epoch skips its last, short batch.")
                args.dataloader_drop_last = True
        if args.dataloader_drop_last and count is not None and count < size * args.world_size:
            raise ValueError(f"{count} sentences do not fill one batch, and short batches are dropped. Lower its size.")

    def sampler(self, dataset: Any, step_size: int) -> LengthBucketSampler:
        """Rows of a user's own collator have no known length, but for a column. Equal lengths make a plain shuffle."""
        lengths, column = self.grouped_lengths, self._args.length_column_name
        if self._groups and not lengths and column in (getattr(dataset, "column_names", None) or ()):
            lengths = list(dataset[column])
        return LengthBucketSampler(lengths or [0] * len(dataset), step_size, order_seed(self._args))

    def endless(self, stream: Any, step_size: int) -> LengthBucketStream:
        return LengthBucketStream(stream, step_size, order_seed(self._args), characters_of if self._groups else None)

    def begin_step(self, batches: list[Any], dataset: Any, accelerator: Accelerator) -> list[Any]:
        """The step's batches, less the rows with which Accelerate fills an epoch's last. Batch norm needs those."""
        args, processes = self._args, self._args.world_size
        self._step_sentences, self._filler = sum(len(batch["labels"]) for batch in batches), None
        fills = processes > 1 and accelerator.even_batches and not args.dataloader_drop_last
        may_trim = self._reads_text and has_length(dataset) and not self._normalises
        if batches and fills and may_trim and accelerator.gradient_state.end_of_dataloader:
            size = len(batches[-1]["labels"])
            if left := len(dataset) % (size * processes):
                ours = left - args.process_index * size
                batches[-1] = {name: rows[: max(ours, 1)] for name, rows in batches[-1].items()}
                self._step_sentences += left / processes - size
                self._filler = batches[-1] if ours < 1 else None
        return batches

    def share_of(self, batch: Any) -> float:
        """The weight of a batch's mean loss in its step."""
        if batch is self._filler:
            return 0.0
        return len(batch["labels"]) / self._step_sentences if self._step_sentences else 1.0


def order_seed(args: VAETrainingArguments) -> int:
    """The seed of the order in which rows are read."""
    return args.seed if args.data_seed is None else args.data_seed


def _suit_a_stream(args: Any) -> None:
    if args.dataloader_num_workers > 1:
        logger.warning("A stream gets one loader worker: several would each repeat their own files, unevenly.")
        args.dataloader_num_workers = 1
    for name in ("save", "eval", "logging"):
        if getattr(args, f"{name}_strategy") == "epoch":
            logger.warning(f"A stream has no epochs, so {name}_strategy is now every {args.save_steps:g} steps.")
            setattr(args, f"{name}_strategy", (SaveStrategy if name == "save" else IntervalStrategy).STEPS)
            setattr(args, f"{name}_steps", args.save_steps)
