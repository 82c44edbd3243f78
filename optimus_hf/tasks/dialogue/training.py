"""Batches of contexts, responses and styled sentences, and the run that trains on them."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor

from ...training.arguments import VAETrainingArguments
from ...training.schedules import ObjectiveSettings
from ...training.trainer import VAETrainer
from .contexts import context_batch
from .modeling import OptimusForDialogue

_DEFAULTS = {
    "num_train_epochs": 1,
    "per_device_train_batch_size": 32,
    "learning_rate": 5e-5,
    "new_weights_learning_rate": 5e-4,
    "warmup_steps": 0.03,
    "beta_schedule": "constant",
    "beta_max": 0.0,
    "decoder_tuning": "lora",
    "sampled_softmax": 4096,
    "logging_steps": 50,
    "save_strategy": "no",
    "prior_components": 0,
    "show_reconstructions": 0,
}
_NEAR_SHARE = 0.1  # of the styled sentences, on either side of a length, that count as being of that length


class DialogueCollator:
    """Rows have a `context` and, as `text`, its response. Each is given a styled sentence, if there are any.

    A batch's styled sentences are about as long as its responses, which saves padding and keeps length out of the
    style. They are drawn by the batch's text alone, so a resumed run gets the same ones.
    """

    def __init__(self, processor: Any, context_tokens: int, styled: Sequence[str]) -> None:
        self.processor, self.context_tokens = processor, context_tokens
        self.styled = sorted(styled, key=len)

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
        responses = [row["text"] for row in rows]
        batch = context_batch(self.processor, [row["context"] for row in rows], self.context_tokens)
        for name, values in self.processor(responses + self._draw_styled(responses), return_tensors="pt").items():
            batch[name] = values[: len(rows)]
            if self.styled:
                batch[f"style_{name}"] = values[len(rows) :]
        return batch

    def _draw_styled(self, responses: list[str]) -> list[str]:
        if not self.styled:
            return []
        length = sum(map(len, responses)) // len(responses)
        reach = max(len(responses), int(_NEAR_SHARE * len(self.styled)))
        start, end = (find(self.styled, length, key=len) for find in (bisect_left, bisect_right))
        near = self.styled[max(start - reach, 0) : end + reach]
        repeats = [-(-len(responses) // len(near))] * len(near)  # 1, unless there are too few to go round
        return random.Random("\n".join(responses)).sample(near, len(responses), counts=repeats)


@contextmanager
def training_run(given: Mapping[str, Any]) -> Iterator[VAETrainingArguments]:
    """The arguments of a run. One that saves no checkpoints leaves no folder behind."""
    for name in given.keys() - {field.name for field in fields(VAETrainingArguments)}:
        raise ValueError(f"Unknown argument {name!r}. Use the fields of VAETrainingArguments, such as max_steps.")
    for name in given.keys() & {"save_delta", *(field.name for field in fields(ObjectiveSettings))}:
        raise ValueError(f"{name} has no effect on a dialogue model, which has a loss of its own and is saved whole.")
    with TemporaryDirectory() as scratch:
        args = VAETrainingArguments(**{**_DEFAULTS, **given, "output_dir": given.get("output_dir") or scratch})
        if args.save_strategy != "no" and args.output_dir == scratch:
            raise ValueError("Checkpoints need a folder. Pass output_dir, or leave save_strategy out.")
        yield args


def train(
    model: OptimusForDialogue,
    processor: Any,
    args: VAETrainingArguments,
    contexts: list[list[str]],
    responses: list[str],
    styled: list[str],
) -> None:
    """Train in place. The logs carry `loss`, and as `nll` the nats of a response given its context."""
    model.freeze_shared_layers()
    rows = [{"context": turns, "text": text} for turns, text in zip(contexts, responses, strict=True)]
    # Given no collator, the trainer checks the responses, batches them by length and counts their tokens.
    trainer = VAETrainer(model, args, train_dataset=rows, processing_class=processor)
    trainer.data_collator = DialogueCollator(processor, model.config.context_tokens, styled)
    trainer._other_data = (*contexts, *styled)
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
