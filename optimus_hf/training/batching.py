"""The part of `VAETrainer` that checks datasets and turns them into batches."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from torch import nn
from torch.utils.data import DataLoader, IterableDataset, Sampler
from transformers.trainer_utils import IntervalStrategy, SaveStrategy, has_length

from ..data.collator import TextCollator, characters_of, measure_dataset, some_texts
from ..data.sampler import LengthBucketSampler, LengthBucketStream, start_pass
from ..kernels.heap import KeptHeap
from ..latent.contrastive import first_noise
from ..models.vocabularies import check_processor_matches, record_tokenizers
from .data_record import DataRecord
from .long_batches import LongBatches
from .publishing import PublishingTrainer
from .signals import start_sheltered

logger = logging.getLogger(__name__)

_ROWS_CHECKED = 1000  # of a stream, before training


class BatchingTrainer(PublishingTrainer):
    data_collator: Any

    def __init__(self, model: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        super().__init__(model, args, *rest, **kwargs)
        if self.processing_class is not None:
            check_processor_matches(self.model, self.processing_class)
        self._reads_text = (rest[0] if rest else kwargs.get("data_collator")) is None
        if self._reads_text:
            if self.processing_class is None:
                raise ValueError("VAETrainer needs processing_class=processor to turn text into batches.")
            if args.remove_unused_columns:
                raise ValueError("remove_unused_columns would drop the text before it is tokenized. Leave it off.")
            self.data_collator = TextCollator(self.processing_class)
        self._lengths: list[int] | None = None  # of the training rows, or of a stream's first ones
        self._data_record: DataRecord | None = None
        self._other_data: Iterable[Any] = ()  # what a task's collator reads beside the rows' text
        self._long_batches: LongBatches | None = None
        self._heap = KeptHeap()
        self._step_sentences = 0.0  # on one process, or the mean over processes where they differ
        self._filler: Any = None  # a batch that is run only because the other processes have one

    @property
    def _runs_on_text(self) -> bool:
        """Whether this process alone can run the model on the datasets' sentences."""
        return self._reads_text and not (self.is_fsdp_enabled or self.is_deepspeed_enabled)

    @property
    def _eval_datasets(self) -> list[Any]:
        datasets = self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]
        return [dataset for dataset in datasets if dataset is not None]

    @property
    def _step_size(self) -> int:
        return self._train_batch_size * self.args.gradient_accumulation_steps * self.args.world_size

    @property
    def _data_seed(self) -> int:
        return self.args.seed if self.args.data_seed is None else self.args.data_seed

    def _check_data(self) -> None:
        config = self.model.config
        if self.processing_class is not None:
            record_tokenizers(config, self.processing_class)
        if self._reads_text:
            for dataset in filter(has_length, self._eval_datasets):
                measure_dataset(dataset, self.processing_class, "eval_dataset")
            if has_length(self.train_dataset):
                lengths = self._measure(self.train_dataset, is_stream=False)
                if config.deterministic and config.ceae_noise is None:
                    config.ceae_noise = first_noise((length - 2 for length in lengths), config.learned_size)
            else:
                start_pass(self.train_dataset, 0)
                lengths = self._measure(some_texts(self.train_dataset, _ROWS_CHECKED, self.args.seed), is_stream=True)
                self._suit_a_stream()
            config.decode_length = max(config.decode_length, *lengths)
        size = self.args.per_device_train_batch_size
        count = len(self.train_dataset) if has_length(self.train_dataset) else None
        if self._normalises_batches:
            if size < 2 or count == 1:
                raise ValueError(
                    "Batch norm needs two or more sentences in a batch. Raise per_device_train_batch_size, add "
                    "sentences, or choose another mean_norm."
                )
            may_end_on_one = not self._reads_text if count is None else count % size == 1
            if may_end_on_one and not self.args.dataloader_drop_last:
                logger.warning("Batch norm cannot train on one sentence, so each epoch skips its last, short batch.")
                self.args.dataloader_drop_last = True
        if self.args.dataloader_drop_last and count is not None and count < size * self.args.world_size:
            raise ValueError(f"{count} sentences do not fill one batch, and short batches are dropped. Lower its size.")

    def _measure(self, rows: Any, is_stream: bool) -> list[int]:
        self._lengths = measure_dataset(rows, self.processing_class, "train_dataset")
        self._data_record = DataRecord.of(rows, self.processing_class, self._lengths, is_stream, self._other_data)
        return self._lengths

    def _suit_a_stream(self) -> None:
        args = self.args
        if args.dataloader_num_workers > 1:
            logger.warning("A stream gets one loader worker: several would each repeat their own files, unevenly.")
            args.dataloader_num_workers = 1
        for name in ("save", "eval", "logging"):
            if getattr(args, f"{name}_strategy") == "epoch":
                logger.warning(f"A stream has no epochs, so {name}_strategy is now every {args.save_steps:g} steps.")
                setattr(args, f"{name}_strategy", (SaveStrategy if name == "save" else IntervalStrategy).STEPS)
                setattr(args, f"{name}_steps", args.save_steps)

    @property
    def _normalises_batches(self) -> bool:
        return any(isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm) for module in self.model.modules())

    def _get_train_sampler(self, train_dataset: Any = None) -> Sampler[int] | None:
        dataset = self.train_dataset if train_dataset is None else train_dataset
        self._long_batches = None
        if not has_length(dataset):
            return None
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(dataset)
        # Batch norm over sentences of one length would take length out of the mean in training but not in evaluation.
        # Rows of a user's own collator have no known length, but for a column. Equal lengths make a plain shuffle.
        lengths = self._lengths
        if lengths is None and self.args.length_column_name in (getattr(dataset, "column_names", None) or ()):
            lengths = list(dataset[self.args.length_column_name])
        if lengths is None or self._normalises_batches:
            lengths = [0] * len(dataset)
        if lengths is self._lengths and self.args.device.type == "cpu" and not self.args.torch_compile:
            self._long_batches = LongBatches(lengths, self._heap)
        return LengthBucketSampler(lengths, self._step_size, self._data_seed)

    def _get_eval_sampler(self, eval_dataset: Any) -> Sampler[int] | None:
        return None  # in order, so that predictions line up with the rows

    def _get_dataloader(self, dataset: Any, *args: Any, is_training: bool = False, **kwargs: Any) -> DataLoader[Any]:
        if self._reads_text and isinstance(dataset, IterableDataset) and not has_length(dataset):
            dataset = self._endless(dataset) if is_training else list(dataset)
        loading = self.accelerator.dataloader_config
        dispatches = loading.dispatch_batches
        if self._reads_text and is_training:  # batches of different widths cannot be joined and sent round
            loading.dispatch_batches = False
        try:
            loader = super()._get_dataloader(dataset, *args, is_training=is_training, **kwargs)
        finally:
            loading.dispatch_batches = dispatches
        if loader.num_workers and hasattr(loader, "base_dataloader"):
            loader.base_dataloader.worker_init_fn = partial(start_sheltered, loader.worker_init_fn)
        return loader

    def _endless(self, stream: Any) -> LengthBucketStream:
        by_length = self.args.train_sampling_strategy == "group_by_length" and not self._normalises_batches
        return LengthBucketStream(stream, self._step_size, self._data_seed, characters_of if by_length else None)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        self._heap.between_steps()
        batches, items = super().get_batch_samples(*args, **kwargs)
        self._step_sentences, self._filler = sum(len(batch["labels"]) for batch in batches), None
        if batches and self.args.world_size > 1 and self.accelerator.gradient_state.end_of_dataloader:
            batches[-1] = self._without_repeats(batches[-1])
        return batches, items

    def _without_repeats(self, batch: Any) -> Any:
        """Accelerate fills an epoch's last batch with rows from its first. Batch norm needs them, and keeps them."""
        if not (self._reads_text and has_length(self.train_dataset)) or self._normalises_batches:
            return batch
        size, processes = len(batch["labels"]), self.args.world_size
        left = len(self.train_dataset) % (size * processes)
        if not left or self.args.dataloader_drop_last or not self.accelerator.even_batches:
            return batch
        ours = left - self.args.process_index * size
        batch = {name: rows[: max(ours, 1)] for name, rows in batch.items()}
        self._step_sentences += left / processes - size
        self._filler = batch if ours < 1 else None
        return batch
