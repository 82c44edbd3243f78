"""`VAETrainer`."""

import logging
import math
from contextlib import nullcontext
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn
from transformers import ProgressCallback
from transformers.trainer_utils import EvalLoopOutput

from ..checks import NotFiniteError, check_choice
from ..data.collator import all_pairs, all_texts, some_texts, token_counts
from ..data.sampler import start_pass
from ..evaluation.collapse import MIN_GAIN
from ..evaluation.forms import conversion_figures
from ..evaluation.prior_fitting import MAX_PRIOR_SENTENCES, fit_prior
from ..evaluation.report import NEED_A_POSTERIOR, WITHOUT_WORDING, measure
from ..kernels.cpu_autocast import LeanAutocast
from ..kernels.heap import small_kernel_caches
from ..kernels.sampled_softmax import SampledSoftmax
from ..latent.seeding import seeded
from ..models.base import set_prior
from ..models.lora import lora_layers
from ..models.modes import in_dtype
from ..space import LatentSpace
from .arguments import VAETrainingArguments
from .callbacks import BetaScheduleCallback
from .monitor import PROBE_SENTENCES, LatentMonitor
from .record import describe_run, inherited, results_of
from .resumable import ResumableTrainer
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


class VAETrainer(ResumableTrainer):
    """A `Trainer` for text VAEs. It takes the stock arguments, with `VAETrainingArguments` as `args`.

    A dataset has a `"text"` column, or is a list of strings; a CVAE's comes from its processor's `examples`.
    The logs carry `loss`, `nll`, `kl` (before any threshold) and `beta`. Evaluation gives the figures of `evaluate_vae`
    with the prefix `eval_`, and the negative ELBO as `eval_loss`. The trainer warns of posterior collapse, and ends by
    fitting a prior. SIGTERM and Ctrl-C take effect once a checkpoint is saved, and `resume_from_checkpoint=True` finds
    the last whole one. A run whose loss or weights stop being finite raises a `FloatingPointError` and saves nothing.
    """

    model: Any
    optimizer: Any
    optimizer_cls_and_kwargs: Any
    compute_loss_func: Any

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
        if self.is_fsdp_enabled and "lora" in (args.encoder_tuning, args.decoder_tuning):
            raise ValueError(
                "Adapters cannot be merged into sharded weights. With FSDP, set encoder_tuning and decoder_tuning to "
                "full or frozen."
            )
        if self.is_fsdp_enabled and self.model.config.deterministic:
            raise ValueError("A CEAE's momentum encoder cannot be sharded. Train it without FSDP.")
        self._monitor = LatentMonitor()
        self.callback_handler.add_callback(self._monitor)
        self._default_schedule: BetaScheduleCallback | None = None
        if not any(isinstance(callback, BetaScheduleCallback) for callback in self.callback_handler.callbacks):
            self._default_schedule = BetaScheduleCallback()
            self.callback_handler.add_callback(self._default_schedule)
        self._softmax: SampledSoftmax | None = None
        self._autocast: LeanAutocast | None = None
        self._finished = self._is_filler = False
        self._losses: list[Tensor] | None = None  # of each sentence, during the stock evaluation loop
        self._sums = torch.zeros(5, device=args.device)  # nll, kl, contrastive, editing and sentences, since a log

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
        if self.args.world_size > 1 and self.args.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(self.model)
        self._running, self._finished = True, False
        try:
            with tuned(self.model, self.args), caches, heap:
                output = super().train(*args, **kwargs)
        except BaseException as error:
            for callback in self.callback_handler.callbacks:  # or the error is printed onto the end of the bar
                if isinstance(callback, ProgressCallback) and callback.training_bar is not None:
                    callback.training_bar.close()
            if isinstance(error, NotFiniteError):
                raise FloatingPointError(self._diverged(error.args[0])) from None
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
        start_pass(self.train_dataset, 0)
        texts = some_texts(self.train_dataset, count, self.args.seed)
        fit_prior(self.model, self.processing_class, texts, components=self.args.prior_components, seed=self.args.seed)

    def _check_best_metric(self) -> None:
        metric = (self.args.metric_for_best_model or "").removeprefix("eval_")
        if not metric or self.args.eval_strategy == "no":
            return
        if self.compute_metrics is None:
            prefixes = [f"{name}_" for name in self.eval_dataset] if isinstance(self.eval_dataset, dict) else [""]
            if metric.endswith(_CONVERSION_FIGURES) and not all(map(_has_conversions, self._eval_datasets)):
                raise ValueError(f"{metric} needs conversions in eval_dataset. Build it with examples(table, 'any').")
            figures = self._logged_figures if self._reports else ("loss",)
            check_choice("metric_for_best_model", metric, [prefix + name for prefix in prefixes for name in figures])
            if self.model.config._has_wording and metric.endswith(("bleu", "exact_match")):
                self.args.metric_for_best_model += WITHOUT_WORDING
                logger.info(f"With a wording, {metric} is always perfect. {metric}{WITHOUT_WORDING} chooses instead.")
        if self.args._metric_is_default and self._reports and self.args.beta_max < 1:
            # The loss is the ELBO at β = 1, which favours a checkpoint that has not yet learned to use z.
            self.args.metric_for_best_model = "reconstruction"

    @property
    def _logged_figures(self) -> tuple[str, ...]:
        config = self.model.config
        figures = [name for name in LOGGED_FIGURES if not (config.deterministic and name in NEED_A_POSTERIOR)]
        figures += [name + WITHOUT_WORDING for name in ("bleu", "exact_match") if config._has_wording]
        return *figures, *_CONVERSION_FIGURES * hasattr(config, "conditions")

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

    def training_step(self, model: nn.Module, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        self._is_filler = inputs is self._filler
        with self._autocast.step(self.model) if self._autocast else nullcontext():
            return super().training_step(model, inputs, *args, **kwargs)

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The VAE's loss, weighted so that every sentence of an accumulated step counts alike."""
        samples = self._softmax and model.training and self.state.global_step < _SAMPLED_SHARE * self.state.max_steps
        with self._long_batches.context(model, inputs) if self._long_batches and model.training else nullcontext():
            outputs = model(**inputs, **({"_softmax": self._softmax} if samples else {}))
        loss = outputs.loss
        if not model.training:
            if self._losses is not None:  # gathered one by one, so that Accelerate can drop the rows it repeated
                losses = outputs.nll if outputs.kl is None else outputs.nll + outputs.kl
                self._losses.append(self.accelerator.gather_for_metrics(losses.detach()))
        elif self._is_filler:
            loss = loss * 0
            for callback in self.callback_handler.callbacks:
                if isinstance(callback, BetaScheduleCallback):
                    callback._forget_last_batch()
        else:
            nll = outputs.nll.detach()
            others = outputs.kl, outputs.contrastive, outputs.editing
            terms = [nll.new_zeros(()) if term is None else term.sum() for term in (nll, *others)]
            self._sums += torch.stack([*terms, nll.new_full((), len(nll))]).detach()
            # Trainer weighs accumulated batches alike. This weighs sentences alike, when the last batch is short.
            share = len(nll) / self._step_sentences if self._step_sentences else 1.0
            if self.compute_loss_func is not None:  # Trainer then leaves the division by the steps to us
                loss = share * self._own_loss(outputs, inputs["labels"], num_items_in_batch, share)
            elif self._step_sentences:
                loss = loss * (len(nll) * self.current_gradient_accumulation_steps / self._step_sentences)
        return (loss, outputs) if return_outputs else loss

    def _own_loss(self, outputs: Any, labels: Tensor, items: Any, share: float) -> Tensor:
        """The function is told this batch's share of the step's tokens, so a mean and a scaled sum both come right."""
        processes = self.args.world_size if self.args.average_tokens_across_devices else 1
        items = None if items is None else items * share / processes
        return self.compute_loss_func(outputs, labels, num_items_in_batch=items)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log, adding the mean `nll` and `kl` since the last log, and β. A loss that is not finite raises."""
        if "loss" in logs or "train_loss" in logs:
            sums = self.accelerator.reduce(self._sums, "sum")
            if not sums.isfinite().all():
                raise FloatingPointError(self._diverged("loss"))
            nll, kl, contrastive, editing, sentences = sums.tolist()
            if sentences:
                config = self.model.config
                logs["nll"] = nll / sentences
                if not config.deterministic:
                    logs.update(kl=kl / sentences, beta=config.beta)
                if config.contrastive != "none":
                    logs["contrastive"] = contrastive / sentences
                if editing:
                    logs["editing"] = editing / sentences
                if config.teacher_forcing < 1 or hasattr(config, "conditions"):
                    logs["teacher_forcing"] = config.teacher_forcing
            self._sums.zero_()
        super().log(logs, start_time)
        if self._finished and self.model.config.training_run:
            self.model.config.training_run["results"] = results_of(self.args, self.state)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> EvalLoopOutput:
        """The main figures of `evaluate_vae`, with the negative ELBO as the loss."""
        half = torch.float16 if self.args.fp16_full_eval else torch.bfloat16 if self.args.bf16_full_eval else None
        if callable(getattr(self.optimizer, "eval", None)):  # a schedule-free one has other weights to evaluate
            self.optimizer.eval()
        with in_dtype(self.model, half) if half and not self.is_in_train else nullcontext():
            return self._evaluate_all(*args, **kwargs)

    @property
    def _reports(self) -> bool:
        return self._runs_on_text and not self.args.prediction_loss_only

    def _evaluate_all(
        self, dataloader: Any, description: str, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any
    ) -> EvalLoopOutput:
        wants_report = self._reports and description == "Evaluation"
        output = EvalLoopOutput(predictions=None, label_ids=None, metrics={}, num_samples=0)
        if not wants_report or self.compute_metrics is not None:
            output = self._stock_evaluation(dataloader, description, *args, prefix=metric_key_prefix, **kwargs)
        if not wants_report:
            return output
        # Every process scores all the sentences, so none waits long enough to time out, and the first one's figures
        # count. They must agree on the best checkpoint, and batch norm's statistics or rounding could differ.
        space = LatentSpace(self.model, self.processing_class, self.args.per_device_eval_batch_size, quiet=True)
        progress = self.is_local_process_zero() and not self.args.disable_tqdm
        texts, conversions = all_texts(dataloader.dataset), {}
        if space.conditions:  # a word is the source of several pairs
            texts = list({(word, getattr(word, "condition", None)): word for word in texts}.values())
            conversions = conversion_figures(space, all_pairs(dataloader.dataset))
        report = measure(space, texts, self.args.eval_samples, self.args.seed, progress) | conversions
        [report] = broadcast_object_list([report])
        report["loss"] = report["reconstruction" if self.model.config.deterministic else "negative_elbo"]
        if report["loss"] is None:
            raise FloatingPointError(self._diverged("evaluation loss"))
        figures = {name: float(report[name]) for name in self._logged_figures if report.get(name) is not None}
        metrics = output.metrics | {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        best = f"eval_{(self.args.metric_for_best_model or '').removeprefix('eval_')}"
        if best.removeprefix(f"{metric_key_prefix}_") in LOGGED_FIGURES:  # a figure that overflowed ranks last
            metrics.setdefault(best, -math.inf if self.args.greater_is_better else math.inf)
        return output._replace(metrics=metrics, num_samples=report["sentences"])

    def _stock_evaluation(self, *args: Any, prefix: str, **kwargs: Any) -> EvalLoopOutput:
        losses = self._losses = []
        try:
            with seeded(self.args.seed):  # every evaluation draws the same noise, and training's is left alone
                output = super().evaluation_loop(*args, metric_key_prefix=prefix, **kwargs)
        finally:
            self._losses = None
        if losses:
            output.metrics[f"{prefix}_loss"] = torch.cat(losses).mean().item()
        return output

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


def _has_conversions(dataset: Any) -> bool:
    return any(getattr(a, "condition", None) != getattr(b, "condition", None) for a, b in all_pairs(dataset))
