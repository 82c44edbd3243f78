"""One contender at one job: this package, through its documented calls, or the baseline."""

from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import TrainerCallback

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments
from optimus_hf.evaluation.likelihood import estimate_likelihoods

from .arithmetic import useful_operations
from .baseline import Baseline
from .turns import Turns
from .workloads import spread


class TakeTurns(TrainerCallback):
    """Holds the trainer between passes over the data."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self.turns.next():
            raise StopIteration


def train(model: OptimusForVAE, processor: OptimusProcessor, turns: Turns) -> None:
    task = turns.task
    tuning = "frozen" if task["job"] == "train_frozen" else "full"
    with TemporaryDirectory() as folder:
        arguments = VAETrainingArguments(
            folder,
            num_train_epochs=10_000,
            per_device_train_batch_size=task["batch"],
            train_sampling_strategy="sequential",  # the sentences come in batches of similar length already
            encoder_tuning=tuning,
            decoder_tuning=tuning,
            bf16=task["dtype"] == "bfloat16",
            use_cpu=task["device"] == "cpu",
            beta_schedule="constant",
            save_strategy="no",
            disable_tqdm=True,
        )
        options = {"train_dataset": task["sentences"], "processing_class": processor, "callbacks": [TakeTurns(turns)]}
        with suppress(StopIteration):
            VAETrainer(model, arguments, **options).train()


def our_job(space: LatentSpace, task: dict[str, Any]) -> Callable[[], object]:
    sentences, length = task.get("sentences"), dict.fromkeys(("min_new_tokens", "max_new_tokens"), task.get("tokens"))
    generator = torch.Generator().manual_seed(0)
    return {
        "encode": lambda: space.encode(sentences),
        "decode": lambda: space.decode(torch.randn(task["latents"], space.latent_size), **length),
        "interpolate": lambda: space.interpolate(*sentences, task["steps"], "linear", **length),
        # The likelihood step of evaluate_vae, which as a whole needs the evaluate package for BLEU.
        "likelihood": lambda: estimate_likelihoods(
            space._run, space._run.inputs(sentences), space.posterior(sentences), task["samples"], generator
        ),
    }[task["job"]]


def baseline_job(baseline: Baseline, task: dict[str, Any]) -> Callable[[], object]:
    sentences = task.get("sentences")
    if task["job"] == "train":
        optimizer = torch.optim.AdamW(baseline.train().parameters(), lr=5e-5, weight_decay=0.0, fused=False)
        starts = range(0, len(sentences), task["batch"])
        return lambda: [baseline.train_step(sentences[start : start + task["batch"]], optimizer) for start in starts]
    return {
        "encode": lambda: baseline.encode(sentences),
        "decode": lambda: baseline.decode(torch.randn(task["latents"], baseline.to_memory.in_features), task["tokens"]),
        "interpolate": lambda: baseline.interpolate(*sentences, task["steps"], task["tokens"]),
        "likelihood": lambda: baseline.importance_weighted_nll(sentences, task["samples"]),
    }[task["job"]]


def work(turns: Turns) -> None:
    task, names = turns.task, turns.task["backbones"]
    if task["device"] != "cpu":
        turns.synchronize = torch.accelerator.synchronize
    if task["baseline"] and "baseline_share" in task:
        if "latents" in task:
            task["latents"] //= task["baseline_share"]
        else:
            task["sentences"] = spread(task["sentences"], len(task["sentences"]) // task["baseline_share"])
    torch.manual_seed(0)
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*names, add_boundary_tokens=True)
    model = OptimusForVAE.from_encoder_decoder_pretrained(*names, add_boundary_tokens=True).to(task["device"])
    count = task.get("latents") or task.get("steps") or len(task["sentences"])
    facts = {"sentences": count, "operations": useful_operations(model, processor, task)}
    if task["job"].startswith("train") and not task["baseline"]:
        train(model, processor, turns)
    else:
        if task["baseline"]:
            job = baseline_job(Baseline(model, processor), task)
        else:
            job = our_job(LatentSpace(model.to(getattr(torch, task["dtype"])), processor, quiet=True), task)
        del model
        if task["device"] != "cpu":
            torch.accelerator.reset_peak_memory_stats()
        while turns.next():
            job()
    if task["device"] != "cpu":
        facts["peak_gigabytes"] = torch.accelerator.max_memory_allocated() / 1e9
    turns.finish(facts)


if __name__ == "__main__":
    work(Turns())
