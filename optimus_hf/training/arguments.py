"""`VAETrainingArguments`."""

import logging
import os
import re
from dataclasses import dataclass

import torch
from transformers import TrainingArguments, is_torch_xla_available

from ..checks import check_choice, check_integer, check_number, check_positive, check_seed
from ..cpu.switch import has_native_bf16
from ..evaluation.report import MAX_IMPORTANCE_SAMPLES
from ..models.configuration import MAX_WIDTH
from .monitor import PROBE_SENTENCES
from .schedules import ObjectiveSettings, setting

logger = logging.getLogger(__name__)

TUNINGS = ("full", "lora", "frozen")
SAMPLING_STRATEGIES = ("group_by_length", "random", "sequential")
_LOWER_IS_BETTER = r"(loss|nll|kl|negative_elbo|reconstruction|collapsed)$|perplexity"


@dataclass
class VAETrainingArguments(ObjectiveSettings, TrainingArguments):
    """`TrainingArguments`, plus the β schedule, the KL threshold, and what is trained at which rate.

    Some stock defaults differ: batches are grouped by length, `bf16` is on where the hardware computes it natively,
    columns are left for the collator, and a loss that is not finite is not hidden from the logs.
    """

    encoder_tuning: str = setting("full", "What trains in the encoder.", choices=TUNINGS)
    decoder_tuning: str = setting("full", "What trains in the decoder.", choices=TUNINGS)
    freeze_embeddings: bool = setting(False, "Keep the token embeddings of both backbones fixed.")
    lora_rank: int = setting(16, "The rank of the LoRA adapters.")
    lora_alpha: float = setting(32.0, "An adapter's output is scaled by lora_alpha / lora_rank.")
    new_weights_learning_rate: float | None = setting(
        None, "The learning rate of the latent's layers and the adapters. Default: learning_rate."
    )
    sampled_softmax: int = setting(
        0,
        "Speeds training by scoring about this many sampled tokens, not the whole vocabulary. 0 is off.",
    )
    prior_components: int = setting(10, "Gaussians in the prior that is fitted when training ends; 0 fits none.")
    save_delta: bool = setting(False, "Save the final model as only what differs from its pretrained backbones.")
    eval_samples: int = setting(1, "Importance samples for each sentence when evaluating.")
    show_reconstructions: int = setting(3, "How many reconstructions to print at intervals during the run.")

    per_device_eval_batch_size: int = setting(64, "How many sentences are evaluated at once.")
    bf16: bool | None = setting(None, "Train under bfloat16 autocast. Default: where the hardware has it.")
    train_sampling_strategy: str = setting("group_by_length", "How batches are drawn.", choices=SAMPLING_STRATEGIES)
    remove_unused_columns: bool = setting(False, "Drop the columns that the model's forward does not name.")
    logging_nan_inf_filter: bool = setting(False, "Leave losses that are not finite out of the logs.")

    __repr__ = TrainingArguments.__repr__  # the one that dataclass would generate shows hub_token

    def __post_init__(self) -> None:
        self._check_objective()
        self._check_values()
        if not torch.accelerator.is_available() and not is_torch_xla_available():
            self.use_cpu = True  # the stock arguments allow bf16, and several processes, on a CPU only when told so
        if self.bf16 is None:
            chosen_elsewhere = self.fp16 or self.deepspeed or os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no"
            self.bf16 = not chosen_elsewhere and has_native_bf16("cpu" if self.use_cpu else "cuda")
        if self.label_names is None:  # type: ignore[has-type]
            self.label_names = ["labels"]
        if self.greater_is_better is None and self.metric_for_best_model:  # type: ignore[has-type]
            # The stock rule is that more is better for every metric but a loss.
            self.greater_is_better = not re.search(_LOWER_IS_BETTER, self.metric_for_best_model)
        self._metric_is_default = self.metric_for_best_model is None
        super().__post_init__()
        use_one_gpu(self)

    def _check_values(self) -> None:
        check_choice("encoder_tuning", self.encoder_tuning, TUNINGS)
        check_choice("decoder_tuning", self.decoder_tuning, TUNINGS)
        check_choice("train_sampling_strategy", self.train_sampling_strategy, SAMPLING_STRATEGIES)
        check_positive("lora_alpha", self.lora_alpha)
        check_number("learning_rate", self.learning_rate, 0)
        check_seed(self.seed)
        if self.new_weights_learning_rate is not None:
            check_number("new_weights_learning_rate", self.new_weights_learning_rate, 0)
        for name in (
            "per_device_train_batch_size",
            "per_device_eval_batch_size",
            "gradient_accumulation_steps",
        ):
            check_integer(name, getattr(self, name))
        check_integer("eval_samples", self.eval_samples, 1, MAX_IMPORTANCE_SAMPLES)
        check_integer("sampled_softmax", self.sampled_softmax, 0)
        check_integer("prior_components", self.prior_components, 0)
        check_integer("show_reconstructions", self.show_reconstructions, 0, PROBE_SENTENCES)
        if self.max_steps == -1:  # the stock value for "not set"
            check_positive("num_train_epochs", self.num_train_epochs)
        else:
            check_integer("max_steps", self.max_steps)
        if isinstance(self.lr_scheduler_kwargs, str) and not self.lr_scheduler_kwargs.startswith("{"):
            raise ValueError(f"lr_scheduler_kwargs must be a JSON object; got {self.lr_scheduler_kwargs!r}.")
        if self.label_smoothing_factor:
            raise ValueError("label_smoothing_factor would replace the VAE's loss and drop its KL term. Leave it at 0.")
        check_integer("lora_rank", self.lora_rank, 1, MAX_WIDTH)
        if self.use_liger_kernel:
            raise ValueError("use_liger_kernel has no kernels for a text VAE, and would do nothing. Leave it off.")
        if self.optim_target_modules and self.new_weights_learning_rate is not None:
            raise ValueError("optim_target_modules and new_weights_learning_rate both group the weights. Give one.")
        if any(getattr(self.parallelism_config, name, False) for name in ("cp_enabled", "sp_enabled")):
            raise ValueError("parallelism_config cannot split a sentence over devices, as the encoder pools all of it.")


def use_one_gpu(args: TrainingArguments) -> None:
    """`Trainer` would take `DataParallel`, whose copies of a model have no parameters, and share no statistics."""
    if args.n_gpu > 1:
        logger.warning(
            f"This process trains on one of the {args.n_gpu} GPUs. To use them all, start it with "
            f"`torchrun --nproc_per_node {args.n_gpu} SCRIPT`, or with `-m optimus_hf train …` in the script's place."
        )
        args._n_gpu = 1
