"""The held-out figures of a run, one of which may choose its best checkpoint."""

import logging
import math
from functools import partial
from typing import Any

from accelerate.utils import broadcast, broadcast_object_list
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput

from ..checks import check_choice
from ..data.collator import all_inputs, all_targets
from ..evaluation.forms import conversion_figures
from ..evaluation.report import NEED_A_POSTERIOR, WITHOUT_WORDING, measure
from ..evaluation.sharing import evaluation_space
from ..models.posterior_head import batch_norms
from .loss_terms import diverged

logger = logging.getLogger(__name__)

_FIGURES = (
    *("loss", "reconstruction", "kl", "negative_elbo", "nll", "perplexity_per_word", "perplexity_per_token"),
    *("mutual_information", "active_units", "bleu", "exact_match", "latent_gain", "collapsed"),
)
_CONVERSION_FIGURES = ("conversion_accuracy", "conversion_bleu")


def held_out_metrics(trainer: Trainer, dataset: Any, prefix: str, stock: EvalLoopOutput) -> EvalLoopOutput:
    """`stock`, with the report's figures added.

    The processes share the work. They must agree on the best checkpoint, so the first one's rounding counts.
    """
    args, config = trainer.args, trainer.model.config
    for norm in batch_norms(trainer.model).values():  # each process has its own statistics, and the first's are saved
        broadcast(list(norm.buffers()))
    space = evaluation_space(
        trainer.model, trainer.processing_class, args.per_device_eval_batch_size, args.world_size > 1
    )
    inputs, conversions = all_inputs(dataset, space.processor), {}
    if space.conditions:  # a word is the source of several pairs
        inputs = inputs.take({key: row for row, key in enumerate(inputs.keys())}.values())
        conversions = conversion_figures(space, dataset)
    progress = trainer.is_local_process_zero() and not args.disable_tqdm
    report = measure(space._run, inputs, args.eval_samples, args.seed, progress) | conversions
    [report] = broadcast_object_list([report])
    report["loss"] = report["reconstruction" if config.deterministic else "negative_elbo"]
    if report["loss"] is None:
        raise diverged("evaluation loss", trainer.state.global_step)
    found = [name for name in _figures_of(config) if report.get(name) is not None]
    metrics = stock.metrics | {f"{prefix}_{name}": float(report[name]) for name in found}
    best = f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}"
    if best.removeprefix(f"{prefix}_") in _FIGURES:  # a figure that overflowed ranks last
        metrics.setdefault(best, -math.inf if args.greater_is_better else math.inf)
    return stock._replace(metrics=metrics, num_samples=report["sentences"])


def check_best_metric(trainer: Trainer, held_out: list[Any], reports: bool) -> None:
    """Refuse a `metric_for_best_model` that no evaluation would give, and replace one that would choose badly."""
    args, config, named = trainer.args, trainer.model.config, trainer.eval_dataset
    metric = (args.metric_for_best_model or "").removeprefix("eval_")
    if not metric or args.eval_strategy == "no":
        return
    if trainer.compute_metrics is None:
        prefixes = [f"{name}_" for name in named] if isinstance(named, dict) else [""]
        converts = partial(_has_conversions, trainer.processing_class)
        if config.conditions and metric.endswith(_CONVERSION_FIGURES) and not all(map(converts, held_out)):
            raise ValueError(f"{metric} needs conversions in eval_dataset. Build it with examples(table, 'any').")
        figures = _figures_of(config) if reports else ["loss"]
        check_choice("metric_for_best_model", metric, [prefix + name for prefix in prefixes for name in figures])
        if config._has_wording and metric.endswith(("bleu", "exact_match")):
            args.metric_for_best_model += WITHOUT_WORDING
            logger.info(f"With a wording, {metric} is always perfect. {metric}{WITHOUT_WORDING} chooses instead.")
    if args._metric_is_default and reports and args.beta_max < 1:
        # The loss is the ELBO at β = 1, which favours a checkpoint that has not yet learned to use z.
        args.metric_for_best_model = "reconstruction"


def _figures_of(config: Any) -> list[str]:
    figures = [name for name in _FIGURES if not (config.deterministic and name in NEED_A_POSTERIOR)]
    figures += [name + WITHOUT_WORDING for name in ("bleu", "exact_match") if config._has_wording]
    return [*figures, *_CONVERSION_FIGURES * bool(config.conditions)]


def _has_conversions(processor: Any, dataset: Any) -> bool:
    return all_inputs(dataset, processor).conditions != all_targets(dataset, processor).conditions
