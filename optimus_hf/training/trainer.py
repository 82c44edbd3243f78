"""`VAETrainer`."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset
from transformers import ProgressCallback, Trainer
from transformers.trainer_utils import EvalLoopOutput, has_length

from ..checks import NotFiniteError
from ..cpu.training import CpuTuning
from ..data.collator import TextCollator, all_inputs, some_rows, token_counts
from ..data.sampler import start_pass
from ..evaluation.collapse import MIN_GAIN
from ..evaluation.prior_fitting import MAX_PRIOR_SENTENCES, fit_prior
from ..latent.seeding import seeded
from ..models.base import set_prior
from ..models.lora import adapter_layers, without_peft_wrapper
from ..models.modes import in_dtype
from ..models.sampled_softmax import SampledSoftmax
from ..models.vocabularies import check_processor_matches, record_tokenizers
from ..saving.atomic import replacing_file
from ..saving.folders import Overwrite, saving_in
from ..saving.parts import STATE_NAME
from ..saving.run_uploads import open_run_repository, push_checkpoint, push_saved, save_and_push, save_processor
from ..saving.sources import BackboneUnavailable, check_has_backbones
from .arguments import VAETrainingArguments
from .batching import Batching
from .callbacks import BetaScheduleCallback
from .checkpoints import last_whole_checkpoint
from .evaluating import check_best_metric, held_out_metrics
from .loss_terms import LossTerms, diverged
from .monitor import PROBE_SENTENCES, LatentMonitor
from .overflows import Overflows
from .record import describe_run, inherited, results_of, write_card
from .resuming import RestoreRunFiles, check_resumable, excuse_known_keys, save_run_files
from .signals import StopOnSignal, start_sheltered
from .tuning import changes_trainable_weights, check_tuning, parameter_groups, tuned

logger = logging.getLogger(__name__)

_MIN_PRIOR_SENTENCES = 256
_SAMPLED_SHARE = 0.9  # of a run with sampled_softmax. The rest trains on the exact loss, against the sample's bias.


class VAETrainer(Trainer):
    """A `Trainer` for text VAEs. It takes the stock arguments, with `VAETrainingArguments` as `args`.

    A dataset has a `"text"` column, or is a list of strings; a CVAE's comes from its processor's `examples`.
    The logs carry `loss`, `nll` (the reconstruction loss), `kl` (before any threshold) and `beta`. Evaluation gives the
    metrics of `evaluate_vae` with the prefix `eval_`, and the negative ELBO as `eval_loss`. So the held-out counterpart
    of `nll` is `eval_reconstruction`, and `eval_nll` is the importance-weighted estimate of −log p(x).

    The trainer warns of posterior collapse, and ends by fitting a prior. SIGTERM and Ctrl-C take effect once a
    checkpoint is saved, and `resume_from_checkpoint=True` finds the last complete one. A run whose loss or weights stop
    being finite raises a `FloatingPointError` and saves nothing, except that with `fp16` a batch that overflows is
    skipped.
    """

    optimizer: Any
    optimizer_cls_and_kwargs: Any
    push_in_progress: Any = None

    def __init__(self, model: Any = None, args: VAETrainingArguments | None = None, *rest: Any, **kwargs: Any) -> None:
        args = VAETrainingArguments() if args is None else args
        if not isinstance(args, VAETrainingArguments):
            raise ValueError(
                f"args must be VAETrainingArguments; got {type(args).__name__}. "
                "With the stock arguments, use the stock Trainer and BetaScheduleCallback."
            )
        model = without_peft_wrapper(model)  # the stock Trainer would save the adapters alone, and lose the prior
        if args.save_delta and model is not None:  # before the stock Trainer creates a repository
            _check_delta(model, args)
        super().__init__(model, args, *rest, **kwargs)
        if args.save_delta and model is None:
            _check_delta(self.model, args)
        check_tuning(self)
        if self.processing_class is not None:
            check_processor_matches(self.model, self.processing_class)
        self._reads_text = (rest[0] if rest else kwargs.get("data_collator")) is None
        if self._reads_text:
            if self.processing_class is None:
                raise ValueError("VAETrainer needs processing_class=processor to turn text into batches.")
            if args.remove_unused_columns:
                raise ValueError("remove_unused_columns would drop the text before it is tokenized. Leave it off.")
            self.data_collator: Any = TextCollator(self.processing_class)
        self._batching = Batching(args, self.model, self._reads_text)
        self._other_data: Iterable[Any] = ()  # what a task's collator reads beside the rows' text
        self._cpu, self._terms, self._monitor = CpuTuning(), LossTerms(self.model, args.device), LatentMonitor()
        self._softmax: SampledSoftmax | None = None
        self._overflows: Overflows | None = None  # under a gradient scaler
        self._share = 1.0  # the batch's, of its step's sentences
        self._losses: list[Tensor] | None = None  # of each sentence, during the stock evaluation loop
        self._default_schedule = None if self._schedules else BetaScheduleCallback()
        self.callback_handler.callbacks += filter(None, (self._monitor, self._default_schedule))

    def call_model_init(self, trial: Any = None) -> nn.Module:
        """The model of `model_init`, with any adapters but without peft's wrapper."""
        return without_peft_wrapper(super().call_model_init(trial))

    def add_callback(self, callback: Any) -> None:
        """Add a callback. A `BetaScheduleCallback` replaces the default one."""
        if issubclass(callback if isinstance(callback, type) else type(callback), BetaScheduleCallback):
            self.remove_callback(self._default_schedule)
        super().add_callback(callback)

    @property
    def _schedules(self) -> list[BetaScheduleCallback]:
        return [callback for callback in self.callback_handler.callbacks if isinstance(callback, BetaScheduleCallback)]

    @property
    def _is_sharded(self) -> bool:
        return self.is_fsdp_enabled or self.is_deepspeed_enabled

    @property
    def _runs_on_text(self) -> bool:
        """Whether this process alone can run the model on the datasets' sentences."""
        return self._reads_text and not self._is_sharded

    # Training

    def train(self, resume_from_checkpoint: Any = None, *rest: Any, **kwargs: Any) -> Any:
        """Check the data, train, and fit the prior. The model comes back with plain weights, in evaluation mode."""
        args, processor = self.args, self.processing_class
        named = self.eval_dataset if isinstance(self.eval_dataset, dict) else {"": self.eval_dataset}
        held_out = [dataset for dataset in named.values() if dataset is not None]
        if processor is not None:
            record_tokenizers(self.model.config, processor)
        self._batching = Batching(args, self.model, self._reads_text)
        self._batching.check(self.train_dataset, held_out, self.model, processor, self._other_data)
        check_best_metric(self, held_out, self._runs_on_text and not args.prediction_loss_only)
        is_scaled = self.accelerator.scaler is not None or self.accelerator.mixed_precision == "fp16"
        self._softmax, self._terms = self._sampled_softmax(), LossTerms(self.model, args.device, is_scaled)
        self._overflows = Overflows(self.model, args.device) if is_scaled else None
        checkpoint = last_whole_checkpoint(args) if resume_from_checkpoint is True else resume_from_checkpoint or None
        if resume_from_checkpoint and checkpoint is None:
            raise ValueError(f"{args.output_dir} has no whole checkpoint. Leave out resume_from_checkpoint.")
        terms = inherited(self.model.config.training_run)
        set_prior(self.model, None)  # before a checkpoint, which has none, is loaded
        if self._runs_on_text and self.model.config.reads_latent:
            rows = some_rows([*held_out, self.train_dataset][0], PROBE_SENTENCES, args.seed)
            self._monitor.sentences = all_inputs(rows, processor)
        with self._running(Path(checkpoint) if checkpoint else None):
            output = super().train(checkpoint, *rest, **kwargs)
        self._check_weights()
        if self.accelerator.native_amp and not self.is_fsdp_enabled:
            # Accelerate leaves autocast wrapped around forward, and the model would then differ from its saved copy.
            self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
            self.model.__dict__.pop("_is_accelerate_prepared", None)  # so that the next run gets it back
        self.model.eval()
        if self._monitor.gain is not None:
            output.metrics.update(latent_gain=self._monitor.gain, collapsed=self._monitor.gain < MIN_GAIN)
        if args.prior_components and self.model.config.reads_latent:
            self._fit_prior()
        self.model.config.training_run = describe_run(self, output.metrics.get("collapsed", False)) | terms
        return output

    @contextmanager
    def _running(self, checkpoint: Path | None) -> Iterator[None]:
        """What holds for one run, and is undone however it ends."""
        args, model, callbacks = self.args, self.model, self.callback_handler.callbacks
        if changes_trainable_weights(args):
            self.optimizer = self.lr_scheduler = None  # an earlier run's optimiser holds adapters that are gone
        if args.world_size > 1 and args.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(model)
        with ExitStack() as run:
            run.callback(setattr, self, "is_in_train", False)
            run.enter_context(tuned(model, args))
            run.enter_context(self._cpu.run(args, self.accelerator.mixed_precision, self._batching.grouped_lengths))
            if not self.is_deepspeed_enabled:  # which restores everything from files of its own
                if checkpoint:
                    check_resumable(checkpoint, model, self.processing_class, args, self._batching.fingerprint)
                run.enter_context(model.register_load_state_dict_post_hook(excuse_known_keys))
                callbacks.insert(0, restore := RestoreRunFiles(checkpoint))
                run.callback(self.pop_callback, restore)
            callbacks.append(signals := StopOnSignal())
            run.callback(self.pop_callback, signals)
            run.callback(signals.release)
            try:
                yield
            except NotFiniteError as error:
                raise diverged(error.args[0], self.state.global_step) from None
            finally:
                for callback in callbacks:  # or an error is printed onto the end of the bar
                    if isinstance(callback, ProgressCallback) and callback.training_bar is not None:
                        callback.training_bar.close()

    def _run_epoch(self, **kwargs: Any) -> None:
        """Private, as no hook can keep a run that is resumed at its end from taking a step more."""
        if self.state.global_step >= self.state.max_steps:
            self.control.should_training_stop = True
            return
        if kwargs["resume_from_checkpoint"] is not None and kwargs["epoch"] == kwargs["epochs_trained"]:
            # Once the loader skips batches on several processes, its sampler lies too deep for set_epoch to reach.
            start_pass(kwargs["train_dataloader"], kwargs["epoch"])
            if isinstance(self.data_collator, TextCollator) and not has_length(self.train_dataset):
                self.data_collator.skipped = kwargs["steps_trained_in_current_epoch"]
        super()._run_epoch(**kwargs)

    def _get_dataloader(self, dataset: Any, *args: Any, is_training: bool = False, **kwargs: Any) -> DataLoader[Any]:
        """Private, as the public methods take no sampler, and a loader of our own would lose its stock options."""
        step_size = self.get_total_train_batch_size(self.args)
        if self._reads_text and isinstance(dataset, IterableDataset) and not has_length(dataset):
            dataset = self._batching.endless(dataset, step_size) if is_training else list(dataset)
        if not is_training:
            kwargs["sampler_fn"] = None  # in order, so that predictions line up with the rows
        elif self.args.train_sampling_strategy == "group_by_length":
            kwargs["sampler_fn"] = partial(self._batching.sampler, step_size=step_size)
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

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        self._cpu.between_steps()
        try:
            batches, items = super().get_batch_samples(*args, **kwargs)
        finally:
            if isinstance(self.data_collator, TextCollator):  # a worker counts down on a copy, and evaluation uses this
                self.data_collator.skipped = 0
        return self._batching.begin_step(batches, self.train_dataset, self.accelerator), items

    def training_step(self, model: nn.Module, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        share = self._share = self._batching.share_of(inputs)
        # Trainer divides the loss by this. Sentences then weigh alike when a batch is short, whoever computed the loss.
        self.current_gradient_accumulation_steps = 1 / share if share else math.inf
        with self._cpu.step(self.model, inputs), self._terms.reading(model) if share else nullcontext():
            step = partial(super().training_step, model, inputs, *args, **kwargs)
            loss = step() if self._overflows is None else self._overflows.step(step)
        for schedule in () if share else self._schedules:
            schedule._forget_last_batch()
        return loss

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The batch's mean loss. Override it freely: the logs read the output of its first call to `model`."""
        samples = self._softmax and model.training and self.state.global_step < _SAMPLED_SHARE * self.state.max_steps
        outputs = model(**inputs, **({"_softmax": self._softmax} if samples else {}))
        loss = outputs.loss
        if model.training and self.compute_loss_func is not None:  # Trainer then leaves the weighting to us
            # The function is told this batch's share of the step's tokens, so a mean and a scaled sum both come right.
            share = (self._share or 1) / (self.args.world_size if self.args.average_tokens_across_devices else 1)
            items = None if num_items_in_batch is None else num_items_in_batch * share
            loss = self._share * self.compute_loss_func(outputs, inputs["labels"], num_items_in_batch=items)
        elif self._losses is not None:  # gathered one by one, so that Accelerate can drop the rows it repeated
            losses = outputs.nll if outputs.kl is None else outputs.nll + outputs.kl
            self._losses.append(self.accelerator.gather_for_metrics(losses.detach()))
        return (loss, outputs) if return_outputs else loss

    def _sampled_softmax(self) -> SampledSoftmax | None:
        if not self.args.sampled_softmax:
            return None
        if not self._runs_on_text or adapter_layers(self.model.decoder.get_output_embeddings()):
            raise ValueError(
                "sampled_softmax does not work with a collator of your own, a sharded model, or an adapter on the "
                "vocabulary projection. Leave it at 0."
            )
        vocabulary = self.model.config.get_text_config().vocab_size
        counts = token_counts(self.train_dataset, self.processing_class, vocabulary, self.args.seed)
        return SampledSoftmax(counts, self.args.sampled_softmax)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        given = self.optimizer_cls_and_kwargs
        if self.optimizer is None and self.args.new_weights_learning_rate is not None:
            optimizer_class, options = given or self.get_optimizer_cls_and_kwargs(self.args, self.model)
            groups = parameter_groups(self.model, self.args, self.get_decay_parameter_names(self.model))
            self.optimizer_cls_and_kwargs = optimizer_class, {**options, "params": groups}
        try:
            return super().create_optimizer(model)
        finally:
            self.optimizer_cls_and_kwargs = given

    def _fit_prior(self) -> None:
        if not self._runs_on_text:
            logger.warning("No prior was fitted, as the model is sharded or has its own collator. Call fit_prior.")
            return
        # No more than the run has read, so that a short trial on a large file stays short.
        read = self.state.global_step * self.get_total_train_batch_size(self.args)
        start_pass(self.train_dataset, 0)
        rows = some_rows(self.train_dataset, min(max(read, _MIN_PRIOR_SENTENCES), MAX_PRIOR_SENTENCES), self.args.seed)
        inputs = all_inputs(rows, self.processing_class)
        options: Any = {"components": self.args.prior_components, "seed": self.args.seed}
        fit_prior(self.model, self.processing_class, inputs.texts, condition=inputs.conditions, **options)

    # Logs and evaluation

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log, adding the mean `nll` and `kl` since the last log, and β. A loss that is not finite raises."""
        if "loss" in logs or "train_loss" in logs:
            if self._overflows is not None:
                batches = self.state.max_steps * self.args.gradient_accumulation_steps
                self._overflows.check(self.accelerator.gather, self.state.global_step, batches)
            logs.update(self._terms.pop(self.model.config, self.state.global_step))
        super().log(logs, start_time)
        if self.state.global_step and not self.is_in_train and self.model.config.training_run:
            self.model.config.training_run["results"] = results_of(self.args, self.state)

    def evaluation_loop(
        self, dataloader: Any, description: str, *rest: Any, metric_key_prefix: str = "eval", **kwargs: Any
    ) -> EvalLoopOutput:
        """The main metrics of `evaluate_vae`, with the negative ELBO as the loss."""
        args, prefix = self.args, metric_key_prefix
        half = torch.float16 if args.fp16_full_eval else torch.bfloat16 if args.bf16_full_eval else None
        reports = self._runs_on_text and not args.prediction_loss_only and description == "Evaluation"
        if callable(getattr(self.optimizer, "eval", None)):  # a schedule-free one has other weights to evaluate
            self.optimizer.eval()
        output = EvalLoopOutput(predictions=None, label_ids=None, metrics={}, num_samples=0)
        with in_dtype(self.model, half) if half and not self.is_in_train else nullcontext():
            if not reports or self.compute_metrics is not None:
                losses = self._losses = []
                try:
                    with seeded(args.seed):  # every evaluation draws the same noise, and training's is left alone
                        output = super().evaluation_loop(
                            dataloader, description, *rest, metric_key_prefix=prefix, **kwargs
                        )
                finally:
                    self._losses = None
                if losses:
                    output.metrics[f"{prefix}_loss"] = torch.cat(losses).mean().item()
            return held_out_metrics(self, dataloader.dataset, prefix, output) if reports else output

    # Saving and pushing

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, its processor, the run's settings and a model card, all or nothing."""
        is_checkpoint = _internal_call and self.is_in_train
        if is_checkpoint and output_dir and self.args.should_save:
            Path(output_dir, STATE_NAME).unlink(missing_ok=True)  # written last, it marks the checkpoint as whole
        self._save_in(output_dir, card=not is_checkpoint)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save")

    def _save_in(self, output_dir: str | None = None, card: bool = True, overwrite: Overwrite | None = None) -> None:
        """Call it on every process, since a sharded model is gathered."""
        self._check_weights()
        args, folder = self.args, Path(output_dir or self.args.output_dir)
        name = str(output_dir or self.hub_model_id or folder) if card else None
        saving = saving_in(folder, self.model.config, name, overwrite) if args.should_save else nullcontext(folder)
        with saving as staging:
            if args.save_delta and not self.is_in_train:  # a checkpoint is whole, so that resuming is exact
                self._save_delta(staging)
            else:
                token, args.hub_token = args.hub_token, None  # the stock method pickles the arguments
                try:
                    super().save_model(str(staging), _internal_call=True)
                finally:
                    args.hub_token = token
            if args.should_save:
                save_run_files(staging, self.model, args, self._batching.fingerprint)
                # Logs that are there already may be an earlier run's.
                if overwrite or (self.state.global_step and (folder / STATE_NAME).is_file()):
                    self.state.save_to_json(str(staging / STATE_NAME))

    def _save_delta(self, folder: Path) -> None:
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self._is_sharded else None
        if self.args.should_save:
            try:
                self.model.save_pretrained(folder, state_dict=weights, delta=True)
            except BackboneUnavailable as error:  # a finished run is worth more than a small folder
                logger.warning(f"The model is saved whole, not as a delta. {error}")
                self.model.save_pretrained(folder, state_dict=weights)
            save_processor(self, folder)

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.model.parameters()):
            raise diverged("weights", self.state.global_step)

    def _save_rng_state(self, output_dir: str) -> None:
        """Private, as no hook lies between this and marking the checkpoint as whole, which must wait for everyone."""
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()

    def save_state(self) -> None:
        """Save the run's logs in `output_dir`."""
        if self.is_world_process_zero():
            with replacing_file(Path(self.args.output_dir, STATE_NAME)) as draft:
                self.state.save_to_json(str(draft))

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """Write the card in `output_dir`. Of the stock arguments, `tasks` and `dataset_args` are not used."""
        write_card(self, signature(super().create_model_card).bind(*args, **kwargs).arguments)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """Create the repository. If it is to be private, one that exists and is public raises a `ValueError`."""
        open_run_repository(self, token, private)

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """Save, then upload the model, its processor, its card and the run's settings and logs, in one commit.

        No other file of `output_dir` goes up. The arguments are the stock ones, and `kwargs` are `create_model_card`'s.
        """
        options = {"blocking": blocking, "token": token, "revision": revision, "private": private}
        return save_and_push(self, commit_message, kwargs, **options)

    def _push_saved_model(self, message: str | None) -> Any:
        return push_saved(self, message)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Private, as no hook can stop the stock upload of all `output_dir`, with the user's files and the token."""
        push_checkpoint(self, Path(checkpoint_folder))


def _check_delta(model: Any, args: VAETrainingArguments) -> None:
    check_has_backbones(model.config, public=args.push_to_hub)
    model._check_delta(Path(args.output_dir))
