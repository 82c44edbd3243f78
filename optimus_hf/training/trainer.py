"""`VAETrainer`."""

import logging
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.utils.data import Sampler
from transformers import ProgressCallback
from transformers.trainer_utils import EvalLoopOutput, has_length

from ..checks import check_choice
from ..data.collator import TextCollator, all_pairs, all_texts, measure_dataset, some_texts, token_counts
from ..data.sampler import LengthBucketSampler
from ..evaluation.collapse import MIN_GAIN
from ..evaluation.forms import conversion_figures
from ..evaluation.prior_fitting import MAX_PRIOR_SENTENCES, fit_prior
from ..evaluation.report import NEED_A_POSTERIOR, measure
from ..kernels.cpu_autocast import LeanAutocast
from ..kernels.heap import KeptHeap, small_kernel_caches
from ..kernels.sampled_softmax import SampledSoftmax
from ..latent.contrastive import first_noise
from ..latent.seeding import seeded
from ..models.base import check_processor_matches, set_prior
from ..models.lora import lora_layers, merge_lora
from ..space import LatentSpace
from .arguments import VAETrainingArguments
from .callbacks import BetaScheduleCallback
from .long_batches import LongBatches
from .monitor import PROBE_SENTENCES, LatentMonitor
from .publishing import PublishingTrainer
from .record import describe_run, inherited, results_of
from .resuming import check_resumable, load_adapters, load_momentum, save_run_files
from .tuning import changes_trainable_weights, parameter_groups, tuned

logger = logging.getLogger(__name__)

LOGGED_FIGURES = (
    "loss",
    "reconstruction",
    "kl",
    "negative_elbo",
    "nll",
    "perplexity_per_word",
    "perplexity_per_token",
    "mutual_information",
    "active_units",
    "bleu",
    "exact_match",
    "latent_gain",
    "collapsed",
)
_CONVERSION_FIGURES = ("conversion_accuracy", "conversion_bleu")
_MIN_PRIOR_SENTENCES = 256
_SAMPLED_SHARE = 0.9  # of a run with sampled_softmax. The rest trains on the exact loss, against the sample's bias.


class VAETrainer(PublishingTrainer):
    """A `Trainer` for text VAEs. It takes the stock arguments, with `VAETrainingArguments` as `args`.

    A dataset has a `"text"` column, or is a list of strings; a CVAE's comes from its processor's `examples`.
    The logs carry `loss`, `nll`, `kl` (before any threshold) and `beta`. Evaluation gives the figures of `evaluate_vae`
    with the prefix `eval_`, and the negative ELBO as `eval_loss`. The trainer warns of posterior collapse, and ends by
    fitting a prior. A run whose loss or weights stop being finite raises a `FloatingPointError` instead of saving them.
    """

    model: Any
    optimizer: Any
    optimizer_cls_and_kwargs: Any

    def __init__(self, model: Any = None, args: VAETrainingArguments | None = None, *rest: Any, **kwargs: Any) -> None:
        args = VAETrainingArguments() if args is None else args
        if not isinstance(args, VAETrainingArguments):
            raise ValueError(
                f"args must be VAETrainingArguments; got {type(args).__name__}. "
                "With the stock arguments, use the stock Trainer and BetaScheduleCallback."
            )
        super().__init__(model, args, *rest, **kwargs)
        if changes_trainable_weights(args) and (self.model_init is not None or self.optimizer is not None):
            raise ValueError(
                "encoder_tuning, decoder_tuning and freeze_embeddings take effect in train(), too late for model_init "
                "or a ready-made optimizer. Pass model= and optimizer_cls_and_kwargs=, or freeze the weights yourself."
            )
        if changes_trainable_weights(args) and not self.model._backbones():
            raise ValueError(
                "encoder_tuning, decoder_tuning and freeze_embeddings apply to pretrained backbones, and "
                f"{type(self.model).__name__} has none. Leave them out."
            )
        if self.processing_class is not None:
            check_processor_matches(self.model, self.processing_class)
        self._reads_text = (rest[0] if rest else kwargs.get("data_collator")) is None
        if self._reads_text:
            if self.processing_class is None:
                raise ValueError("VAETrainer needs processing_class=processor to turn text into batches.")
            self.data_collator = TextCollator(self.processing_class)
        self._monitor = LatentMonitor()
        self.callback_handler.add_callback(self._monitor)
        self._default_schedule: BetaScheduleCallback | None = None
        if not any(isinstance(callback, BetaScheduleCallback) for callback in self.callback_handler.callbacks):
            self._default_schedule = BetaScheduleCallback()
            self.callback_handler.add_callback(self._default_schedule)
        self._lengths: list[int] | None = None
        self._long_batches: LongBatches | None = None
        self._softmax: SampledSoftmax | None = None
        self._heap = KeptHeap()
        self._autocast: LeanAutocast | None = None
        self._step_sentences = 0
        self._finished = False
        self._sums = torch.zeros(4, device=args.device)  # nll, kl, contrastive and sentences since the last log

    def add_callback(self, callback: Any) -> None:
        """Add a callback. A `BetaScheduleCallback` replaces the default one."""
        if issubclass(callback if isinstance(callback, type) else type(callback), BetaScheduleCallback):
            self.remove_callback(self._default_schedule)
        super().add_callback(callback)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """Check the data, train, and fit the prior. The model comes back with plain weights, in evaluation mode."""
        self._check_data()
        self._check_best_metric()
        self._softmax = self._sampled_softmax()
        self._sums.zero_()
        terms = inherited(self.model.config.training_run)
        set_prior(self.model, None)  # before a checkpoint, which has none, is loaded
        if self._runs_on_text and self.model.config.reads_latent:
            held_out = next(iter(self._eval_datasets), self.train_dataset)
            self._monitor.sentences = some_texts(held_out, PROBE_SENTENCES, self.args.seed)
        if changes_trainable_weights(self.args):
            self.optimizer = self.lr_scheduler = None  # an earlier run's optimiser holds adapters that are gone
        on_cpu = self.args.device.type == "cpu"
        heap, caches = (self._heap, small_kernel_caches()) if on_cpu else (nullcontext(),) * 2
        if on_cpu and self.accelerator.mixed_precision == "bf16" and not self.args.torch_compile:
            self._autocast = LeanAutocast()
        self._running, self._finished = True, False
        try:
            with tuned(self.model, self.args), caches, heap:
                output = super().train(*args, **kwargs)
        except BaseException:
            for callback in self.callback_handler.callbacks:  # or the error is printed onto the end of the bar
                if isinstance(callback, ProgressCallback) and callback.training_bar is not None:
                    callback.training_bar.close()
            raise
        finally:
            self._running, self._autocast = False, None
        self._check_weights()
        if self.accelerator.native_amp and not self.is_fsdp_enabled:
            # Accelerate leaves autocast wrapped around forward, and the model would then differ from its saved copy.
            self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
            vars(self.model).pop("_is_accelerate_prepared", None)  # so that the next run gets it back
        self.model.eval()
        if self._monitor.gain is not None:
            output.metrics.update(latent_gain=self._monitor.gain, collapsed=self._monitor.gain < MIN_GAIN)
        if self.args.prior_components and self.model.config.reads_latent:
            self._fit_prior()
        self.model.config.training_run = describe_run(self, output.metrics.get("collapsed", False)) | terms
        self._finished = True
        return output

    def _fit_prior(self) -> None:
        if not self._runs_on_text:
            logger.warning("No prior was fitted, as the model is sharded or has its own collator. Call fit_prior.")
            return
        # No more than the run has read, so that a short trial on a large file stays short.
        count = min(max(self.state.global_step * self._step_size, _MIN_PRIOR_SENTENCES), MAX_PRIOR_SENTENCES)
        texts = some_texts(self.train_dataset, count, self.args.seed)
        fit_prior(self.model, self.processing_class, texts, components=self.args.prior_components, seed=self.args.seed)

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

    # Batches

    def _check_data(self) -> None:
        if self._reads_text:
            for dataset in filter(has_length, self._eval_datasets):
                measure_dataset(dataset, self.processing_class, "eval_dataset")
            if has_length(self.train_dataset):
                self._lengths = measure_dataset(self.train_dataset, self.processing_class, "train_dataset")
                config = self.model.config
                config.decode_length = max(config.decode_length, *self._lengths)
                if config.deterministic and config.ceae_noise is None:
                    config.ceae_noise = first_noise((length - 2 for length in self._lengths), config.latent_size)
        size = self.args.per_device_train_batch_size
        count = len(self.train_dataset) if has_length(self.train_dataset) else None
        if self._normalises_batches:
            if size < 2 or count == 1:
                raise ValueError(
                    "Batch norm needs two or more sentences in a batch. Raise per_device_train_batch_size, add "
                    "sentences, or choose another mean_norm."
                )
            if (count is None or count % size == 1) and not self.args.dataloader_drop_last:
                logger.warning("Batch norm cannot train on one sentence, so each epoch skips its last, short batch.")
                self.args.dataloader_drop_last = True
        if self.args.dataloader_drop_last and count is not None and count < size * self.args.world_size:
            raise ValueError(f"{count} sentences do not fill one batch, and short batches are dropped. Lower its size.")

    def _check_best_metric(self) -> None:
        metric = (self.args.metric_for_best_model or "").removeprefix("eval_")
        if not metric or self.args.eval_strategy == "no":
            return
        if self.compute_metrics is None:
            prefixes = [f"{name}_" for name in self.eval_dataset] if isinstance(self.eval_dataset, dict) else [""]
            if metric.endswith(_CONVERSION_FIGURES) and not all(map(_has_conversions, self._eval_datasets)):
                raise ValueError(f"{metric} needs conversions in eval_dataset. Build it with examples(table, 'any').")
            figures = self._logged_figures if self._runs_on_text else ("loss",)
            check_choice("metric_for_best_model", metric, [prefix + name for prefix in prefixes for name in figures])
        if metric == "loss" and self._runs_on_text and self.args.beta_max < 1:
            logger.warning(
                f"The best checkpoint is chosen by eval_loss, the ELBO at beta 1. With beta_max {self.args.beta_max:g} "
                "that can favour one that has not learned to use z. Consider metric_for_best_model='reconstruction'."
            )

    @property
    def _logged_figures(self) -> tuple[str, ...]:
        config = self.model.config
        figures = [name for name in LOGGED_FIGURES if not (config.deterministic and name in NEED_A_POSTERIOR)]
        return *figures, *_CONVERSION_FIGURES * hasattr(config, "conditions")

    @property
    def _normalises_batches(self) -> bool:
        return any(isinstance(module, nn.BatchNorm1d) for module in self.model.modules())

    def _get_train_sampler(self, train_dataset: Any = None) -> Sampler[int] | None:
        dataset = self.train_dataset if train_dataset is None else train_dataset
        self._long_batches = None
        if not has_length(dataset):
            return None
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(dataset)
        # Batch norm over sentences of one length would take length out of the mean in training but not in evaluation.
        # Rows of a user's own collator have no known length. Equal lengths make the sampler a plain shuffle.
        lengths = [0] * len(dataset) if self._lengths is None or self._normalises_batches else self._lengths
        if lengths is self._lengths and self.args.device.type == "cpu" and not self.args.torch_compile:
            self._long_batches = LongBatches(lengths, self._heap)
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return LengthBucketSampler(lengths, self._step_size, seed)

    def _get_eval_sampler(self, eval_dataset: Any) -> Sampler[int] | None:
        return None  # in order, so that predictions line up with the rows

    # Loss and logs

    def _sampled_softmax(self) -> SampledSoftmax | None:
        if not self.args.sampled_softmax:
            return None
        if not self._runs_on_text or lora_layers(self.model.decoder.get_output_embeddings()):
            raise ValueError(
                "sampled_softmax does not work with a collator of your own, a sharded model, or an adapter on the "
                "vocabulary projection. Leave it at 0."
            )
        vocabulary = self.model.config.get_text_config().vocab_size
        counts = token_counts(self.train_dataset, self.processing_class, vocabulary, self.args.seed)
        return SampledSoftmax(counts, self.args.sampled_softmax)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        self._heap.between_steps()
        batches, items = super().get_batch_samples(*args, **kwargs)
        self._step_sentences = sum(len(batch["labels"]) for batch in batches)
        return batches, items

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        with self._autocast.step(self.model) if self._autocast else nullcontext():
            return super().training_step(*args, **kwargs)

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        samples = self._softmax and model.training and self.state.global_step < _SAMPLED_SHARE * self.state.max_steps
        with self._long_batches.context(model, inputs) if self._long_batches and model.training else nullcontext():
            outputs = model(**inputs, **({"_softmax": self._softmax} if samples else {}))
        loss = outputs.loss
        if model.training:
            nll = outputs.nll.detach()
            terms = [
                nll.new_zeros(()) if term is None else term.sum() for term in (nll, outputs.kl, outputs.contrastive)
            ]
            self._sums += torch.stack([*terms, nll.new_full((), len(nll))]).detach()
            if self._step_sentences:
                # Trainer weighs accumulated batches alike. This weighs sentences alike, when the last batch is short.
                loss = loss * (len(nll) * self.current_gradient_accumulation_steps / self._step_sentences)
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs or "train_loss" in logs:
            sums = self.accelerator.reduce(self._sums, "sum")
            if not sums.isfinite().all():
                raise FloatingPointError(self._diverged("loss"))
            nll, kl, contrastive, sentences = sums.tolist()
            if sentences:
                config = self.model.config
                logs["nll"] = nll / sentences
                if not config.deterministic:
                    logs.update(kl=kl / sentences, beta=config.beta)
                if config.contrastive != "none":
                    logs["contrastive"] = contrastive / sentences
                if config.teacher_forcing < 1 or hasattr(config, "conditions"):
                    logs["teacher_forcing"] = config.teacher_forcing
            self._sums.zero_()
        super().log(logs, start_time)
        if self._finished and self.model.config.training_run:
            self.model.config.training_run["results"] = results_of(self.args, self.state)

    def evaluation_loop(
        self, dataloader: Any, description: str, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any
    ) -> EvalLoopOutput:
        wants_report = self._runs_on_text and description == "Evaluation"
        output = EvalLoopOutput(predictions=None, label_ids=None, metrics={}, num_samples=0)
        if not wants_report or self.compute_metrics is not None:
            with seeded(self.args.seed):  # every evaluation draws the same noise, and training's is left alone
                output = super().evaluation_loop(
                    dataloader, description, *args, metric_key_prefix=metric_key_prefix, **kwargs
                )
        if not wants_report:
            return output
        # Every process scores all the sentences with the same noise, so all agree on the best checkpoint.
        space = LatentSpace(self.model, self.processing_class, self.args.per_device_eval_batch_size, quiet=True)
        progress = self.is_local_process_zero() and not self.args.disable_tqdm
        texts, conversions = all_texts(dataloader.dataset), {}
        if space.conditions:  # a word is the source of several pairs
            texts = list({(word, getattr(word, "condition", None)): word for word in texts}.values())
            conversions = conversion_figures(space, all_pairs(dataloader.dataset))
        report = measure(space, texts, self.args.eval_samples, self.args.seed, progress) | conversions
        report["loss"] = report["reconstruction" if self.model.config.deterministic else "negative_elbo"]
        if report["loss"] is None:
            raise FloatingPointError(self._diverged("evaluation loss"))
        figures = {name: float(report[name]) for name in self._logged_figures if report.get(name) is not None}
        metrics = output.metrics | {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        best = f"eval_{(self.args.metric_for_best_model or '').removeprefix('eval_')}"
        if best.removeprefix(f"{metric_key_prefix}_") in LOGGED_FIGURES:  # a figure that overflowed ranks last
            metrics.setdefault(best, -math.inf if self.args.greater_is_better else math.inf)
        return output._replace(metrics=metrics, num_samples=report["sentences"])

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is not None or self.args.new_weights_learning_rate is None:
            return super().create_optimizer(model)
        given = self.optimizer_cls_and_kwargs
        optimizer_class, options = given or self.get_optimizer_cls_and_kwargs(self.args, self.model)
        groups = parameter_groups(self.model, self.args, self.get_decay_parameter_names(self.model))
        self.optimizer_cls_and_kwargs = optimizer_class, {**options, "params": groups}
        try:
            return super().create_optimizer(model)
        finally:
            self.optimizer_cls_and_kwargs = given

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.model.parameters()):
            raise FloatingPointError(self._diverged("weights"))

    def _diverged(self, what: str) -> str:
        return (
            f"Training diverged: the {what} stopped being finite by step {self.state.global_step}. "
            "Lower learning_rate and new_weights_learning_rate, or turn off fp16."
        )

    # Checkpoints

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Tensor] | None = None) -> None:
        self._check_weights()
        super()._save(output_dir, state_dict)
        if self.args.should_save:
            save_run_files(Path(output_dir or self.args.output_dir), self.model, self.args, self._lengths)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        check_resumable(Path(resume_from_checkpoint), self.model, self.args, self._lengths)
        try:
            super()._load_from_checkpoint(resume_from_checkpoint, model)
        except (RuntimeError, SafetensorError) as error:
            raise ValueError(
                f"The weights in {resume_from_checkpoint} are damaged, or belong to other backbones. "
                f"Resume with the first run's backbones, or from an earlier checkpoint. ({str(error)[:300]})"
            ) from error
        load_adapters(Path(resume_from_checkpoint), self.model)
        load_momentum(Path(resume_from_checkpoint), self.model)

    def _load_best_model(self) -> None:
        for backbone in self.model._backbones().values():
            merge_lora(backbone)
        super()._load_best_model()

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        expected = (*self.model.all_tied_weights_keys, *(f"{name}." for name in lora_layers(self.model)))
        for keys in (load_result.missing_keys, load_result.unexpected_keys):
            if strays := [key for key in keys if not key.startswith(expected)]:
                raise ValueError(
                    f"The checkpoint and the model differ in {len(strays)} weights, such as {strays[0]}. "
                    "Build the model as the first run did, or load it from the checkpoint."
                )


def _has_conversions(dataset: Any) -> bool:
    return any(getattr(a, "condition", None) != getattr(b, "condition", None) for a, b in all_pairs(dataset))
