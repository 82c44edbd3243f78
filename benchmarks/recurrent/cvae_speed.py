"""Words a second in training a CVAE: `VAETrainer` beside the lab report's loop. Run it on an idle machine.

python -m benchmarks.recurrent.cvae_speed tense/train.txt
"""

import argparse
import json
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import TrainerCallback

from optimus_hf import Seq2SeqCVAE, Seq2SeqCVAEProcessor, VAETrainer, VAETrainingArguments, get_recipe
from optimus_hf.data.forms import read_forms

from ..redraw.speed import DRAWINGS

REPORT_BATCH, WARM_UP = 4, 5


def stepwise_loss(model: Any, batch: Any) -> Tensor:
    """The report's way to the model's loss: one call of the decoder for each letter."""
    posterior = model.encode(**batch)
    context, state = model._start(posterior.sample(), batch["condition_ids"])
    total = model.config.beta * posterior.kl().sum()
    for position in range(batch["input_ids"].shape[1] - 1):
        hidden, state = model.decoder(batch["input_ids"][:, position, None], context, state)
        logits = model.decoder.head(hidden[:, 0])
        total = total + F.cross_entropy(logits, batch["labels"][:, position + 1], reduction="sum")
    return total / len(batch["input_ids"])


def report_rate(model: Any, processor: Any, examples: list[dict[str, str]], steps: int) -> float:
    """Its words are tokenized off the clock, and always teacher-forced."""
    generator, batches = random.Random(0), []
    for _ in range(WARM_UP + steps):
        words, tenses = zip(
            *((row["text"], row["condition"]) for row in generator.sample(examples, REPORT_BATCH)), strict=True
        )
        batches.append(processor(words, condition=tenses, return_tensors="pt"))
    optimizer, clock = torch.optim.SGD(model.train().parameters(), lr=0.05), Clock()
    for batch in batches:
        optimizer.zero_grad()
        stepwise_loss(model, batch).backward()
        optimizer.step()
        clock.on_step_end()
    return REPORT_BATCH / clock.seconds_a_step


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.times.append(time.perf_counter())

    @property
    def seconds_a_step(self) -> float:
        timed = self.times[WARM_UP - 1 :]
        return (timed[-1] - timed[0]) / (len(timed) - 1)


def trainer_rate(model: Any, processor: Any, examples: list[dict[str, str]], steps: int, batch: int) -> float:
    settings = get_recipe("fast", "cvae").training | {
        "per_device_train_batch_size": batch,
        "max_steps": WARM_UP + steps,
    }
    quiet = {"prior_components": 0, "save_strategy": "no", "show_reconstructions": 0, "disable_tqdm": True}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        arguments, clock = VAETrainingArguments(folder, **settings, **quiet, dataloader_drop_last=True), Clock()
        VAETrainer(model, arguments, train_dataset=examples, processing_class=processor, callbacks=[clock]).train()
    return batch / clock.seconds_a_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--steps", type=int, default=100, help="in each turn")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    table = read_forms(args.table)
    processor = Seq2SeqCVAEProcessor.from_words([word for row in table.rows for word in row], table.conditions)
    examples = processor.examples(table.rows)
    batch = get_recipe("fast", "cvae").training["per_device_train_batch_size"]

    def fresh(recipe: str) -> tuple[Any, ...]:
        model = Seq2SeqCVAE.from_processor(processor, **get_recipe(recipe, "cvae").model)
        return model, processor, examples, args.steps

    contenders = {
        "the report's loop and model": lambda: report_rate(*fresh("paper")),
        "VAETrainer, the report's model": lambda: trainer_rate(*fresh("paper"), batch),
        "VAETrainer, fast": lambda: trainer_rate(*fresh("fast"), batch),
    }
    results: dict[str, Any] = {"settings": vars(args), "by_threads": {}}
    for threads in args.threads:
        torch.set_num_threads(threads)
        turns = [[rate() for rate in contenders.values()] for _ in range(args.turns)]
        baseline = median(turn[0] for turn in turns)
        results["by_threads"][str(threads)] = {
            name: {"rate": median(rates), "ratio": median(rates) / baseline, "turns": rates}
            for name, rates in zip(contenders, zip(*turns, strict=True), strict=True)
        }
    print(json.dumps(results, indent=1) if args.json else DRAWINGS["cvae_speed"](results)["cvae-speed"])


if __name__ == "__main__":
    main()
