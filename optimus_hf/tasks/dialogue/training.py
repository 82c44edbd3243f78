"""Batches of contexts, responses and styled sentences, and the run that trains on them."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import CONFIG_NAME

from ...training.arguments import VAETrainingArguments
from ...training.checkpoints import last_whole_checkpoint
from ...training.monitor import LatentMonitor
from ...training.schedules import ObjectiveSettings
from ...training.trainer import VAETrainer
from .contexts import context_batch, prompts
from .modeling import LATEST, DialogueConfig, OptimusForDialogue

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

    def __init__(self, model: OptimusForDialogue, processor: Any, styled: Sequence[str]) -> None:
        self.processor = processor
        self.context_tokens, self.prompt_room = model.config.context_tokens, model.prompt_room
        self.names_speakers = model.config.names_speakers
        self.styled = sorted(styled, key=len)

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
        contexts, responses = ([row[name] for row in rows] for name in ("context", "text"))
        batch = context_batch(self.processor, contexts, self.context_tokens)
        texts = responses + self._draw_styled(responses)
        ids, labels = self.prompted(contexts * (1 + bool(self.styled)), texts)
        columns = {**self.processor(texts, return_tensors="pt"), "prompted_ids": ids, "prompted_labels": labels}
        for name, values in columns.items():
            batch[name] = values[: len(rows)]
            if self.styled:
                batch[f"style_{name}"] = values[len(rows) :]
        return batch

    def prompted(self, contexts: list[list[str]], responses: list[str]) -> tuple[Tensor, Tensor]:
        """The ids and labels of each response after its context, whose tokens are not scored."""
        replies = [ids[1:] for ids in self.processor(responses)["input_ids"]]
        read = prompts(self.processor, contexts, self.prompt_room(max(map(len, replies))), self.names_speakers)
        pairs = list(zip(read, replies, strict=True))
        ids = [torch.tensor(prompt + reply) for prompt, reply in pairs]
        labels = [torch.tensor([-100] * len(prompt) + reply) for prompt, reply in pairs]
        return pad_sequence(ids, True, self.processor.tokenizer.pad_token_id), pad_sequence(labels, True, -100)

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


def resumed_config(args: VAETrainingArguments) -> DialogueConfig | None:
    """That of the checkpoint from which a run goes on, if it does."""
    checkpoint = last_whole_checkpoint(args) if args.resume_from_checkpoint is True else args.resume_from_checkpoint
    is_there = checkpoint and Path(checkpoint, CONFIG_NAME).is_file()
    return DialogueConfig.from_pretrained(checkpoint) if is_there else None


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
    if saved := resumed_config(args):  # a run goes on in the format that it began in
        model.config.update({name: getattr(saved, name) for name in LATEST})
    rows = [{"context": turns, "text": text} for turns, text in zip(contexts, responses, strict=True)]
    # Given no collator, the trainer checks the responses, batches them by length and counts their tokens.
    trainer = VAETrainer(model, args, train_dataset=rows, processing_class=processor)
    trainer.data_collator = DialogueCollator(model, processor, styled)
    if not args.show_reconstructions:  # a decoder that reads the context needs little of z, which is no collapse
        trainer.remove_callback(LatentMonitor)
    trainer._other_data = (*contexts, *styled)
    trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
