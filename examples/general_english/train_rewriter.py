"""Trains the rewriter on the output of build_pairs.py. Of the VAE it needs only the decoder's embeddings."""

import argparse
import json
import random
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from corpora import read_lines
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, Trainer, TrainingArguments, set_seed

from optimus_hf import OptimusConfig
from optimus_hf.models.optimus.neighbours import Neighbours
from optimus_hf.models.optimus.rewriter import LONGEST, Change, Rewriter

DECODER = "distilbert/distilgpt2"
KINDS = [
    *("past", "present", "future", "positive", "negative", "negation", "affirmation", "question", "statement"),
    *("plural", "singular", "rewording", "synonyms"),
]
# The share of changes whose words it writes, which is most of the cost. Rewordings take theirs from the phrasebook.
WRITTEN = {"rewording": 0, "synonyms": 0, "future": 0.3, "negation": 0.3, "question": 0.4, "past": 0.7}
BATCH, RIVALS = 48, 800
Words = list[tuple[int, ...]]
Example = tuple[list[int], dict[int, list[Change]]]


def changes_between(source: Words, target: Words) -> list[Change] | None:
    """None if a change is too long for the rewriter."""
    blocks = []
    for tag, start, stop, first, last in SequenceMatcher(None, source, target, autojunk=False).get_opcodes():
        if tag != "equal" and stop - start == last - first > 2:
            blocks += [(start + k, start + k + 1, target[first + k : first + k + 1]) for k in range(stop - start)]
        elif tag != "equal":
            blocks.append((start, stop, target[first:last]))
    changes = []
    for start, stop, words in blocks:
        place, old, new = sum(map(len, source[:start])), [*chain(*source[start:stop])], [*chain(*words)]
        while old and new and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        while old and new and old[0] == new[0]:
            place, old, new = place + 1, old[1:], new[1:]
        if max(len(old), len(new)) > LONGEST:
            return None
        changes += [Change(place, place + len(old), tuple(new))] * bool(old or new)
    return changes


def words_of(text: str, tokenizer: Any) -> Words:
    encoded = tokenizer.backend_tokenizer.encode(f" {text}")  # with the space that the processor puts first
    pairs = zip(encoded.word_ids, encoded.ids, strict=True)
    return [tuple(token for _, token in word) for _, word in groupby(pairs, lambda pair: pair[0])]


def examples(rows: list[dict[str, str]], tokenizer: Any) -> list[Example]:
    texts = {text for row in rows for text in row.values()}
    words = {text: words_of(text, tokenizer) for text in texts}
    found = []
    for row in rows:
        source, edits = words[row["text"]], {}
        for kind, name in enumerate(KINDS):
            if name in row and (changes := changes_between(source, words[row[name]])) is not None:
                edits[kind] = changes
        found += [([*chain(*source)], edits)] * bool(edits and source)
    return found


class Batches(torch.utils.data.Dataset):
    """Each item is a whole batch, of sentences of one length."""

    def __init__(self, found: list[Example], vocabulary: int, epochs: int) -> None:
        self.vocabulary = vocabulary
        self.written = [*{token for _, edits in found for change in chain(*edits.values()) for token in change.tokens}]
        by_length = defaultdict(list)
        for example in found:
            by_length[len(example[0])].append(example)
        self.batches, chance = [], random.Random(0)
        for group in epochs * list(by_length.values()):
            chance.shuffle(group)
            self.batches += [group[start : start + BATCH] for start in range(0, len(group) - BATCH // 4, BATCH)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Any]:
        batch, chance = self.batches[index], random.Random(index)
        shapes = torch.full((len(batch), len(batch[0][0]) + 1, len(KINDS)), -100)
        steps = []
        for row, (_, edits) in enumerate(batch):
            for kind, changes in edits.items():
                shapes[row, :, kind] = 0
                for start, stop, new in changes:
                    shapes[row, start, kind] = shape = (stop - start) * (LONGEST + 1) + len(new)
                    if chance.random() < WRITTEN.get(KINDS[kind], 1):
                        steps += [
                            [row, start, kind, shape, *new[:k], *[-1] * (LONGEST - k), new[k]] for k in range(len(new))
                        ]
        rivals = torch.tensor(chance.choices(self.written, k=RIVALS) + chance.choices(range(self.vocabulary), k=RIVALS))
        return {
            "sentences": [tokens for tokens, _ in batch],
            "shapes": shapes,
            "steps": torch.tensor(steps).view(-1, LONGEST + 5).long(),
            "rivals": rivals,
        }


class Objective(nn.Module):
    """The cross-entropy of the shapes, and that of the words among their neighbours and some others."""

    def __init__(self, rewriter: Rewriter, neighbours: Neighbours) -> None:
        super().__init__()
        self.rewriter, self.neighbours = rewriter, neighbours

    def forward(self, sentences: list[list[int]], shapes: Tensor, steps: Tensor, rivals: Tensor) -> dict[str, Tensor]:
        reading = self.rewriter.read(sentences, self.neighbours)
        loss = F.cross_entropy(reading.shapes.flatten(0, 2), shapes.flatten(), reduction="sum")
        tasks, written, targets = steps.split([4, LONGEST, 1], 1)
        near = self.neighbours.of(torch.cat([targets[:, 0], reading.tokens[tasks[:, 0], tasks[:, 1]]]))[:, :8]
        among = torch.cat([each.flatten() for each in (reading.tokens, targets, near, rivals)]).unique()
        logits = self.rewriter.next_token(reading, tasks, written, self.neighbours, among)
        loss = loss + F.cross_entropy(logits, torch.searchsorted(among, targets[:, 0].contiguous()), reduction="sum")
        return {"loss": loss / BATCH}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("output_dir", type=Path, help="a run that stopped goes on from its last checkpoint")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--start", type=Path, help="an earlier run, whose weights to start from")
    args = parser.parse_args()
    set_seed(0)
    decoder = AutoModel.from_pretrained(DECODER)
    rewriter = Rewriter(OptimusConfig(decoder=decoder.config, wording_tokens=1, latent_size=16, rewrites=KINDS))
    nn.init.normal_(rewriter.task.weight, std=0.3)
    nn.init.zeros_(rewriter.aim.weight)
    found = examples(list(map(json.loads, read_lines(args.pairs))), AutoTokenizer.from_pretrained(DECODER))
    settings = TrainingArguments(
        str(args.output_dir),
        per_device_train_batch_size=1,
        num_train_epochs=1,
        learning_rate=1e-3,
        adam_beta2=0.98,
        warmup_steps=100,
        weight_decay=0.02,
        max_grad_norm=10.0,
        logging_steps=100,
        save_steps=500,
        save_total_limit=2,
        remove_unused_columns=False,
        report_to="none",
        use_cpu=True,
    )
    objective = Objective(rewriter, Neighbours(decoder.get_input_embeddings().weight))
    if args.start:
        objective.load_state_dict(load_file(args.start / "model.safetensors"))
    trainer = Trainer(
        objective, settings, lambda items: items[0], Batches(found, decoder.config.vocab_size, args.epochs)
    )
    trainer.train(resume_from_checkpoint=any(args.output_dir.glob("checkpoint-*")))
    trainer.save_model()


if __name__ == "__main__":
    main()
