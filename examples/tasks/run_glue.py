"""Train a classifier on a VAE's encoder, for a GLUE task or any labelled file of sentences or pairs.

python examples/tasks/run_glue.py --train_file train.tsv --validation_file dev.tsv --output_dir sst2 --frozen
python examples/tasks/run_glue.py --train_file train.tsv --validation_file dev.tsv --output_dir stsb \
    --text_column sentence1 --pair_column sentence2 --regression

Without --frozen, transformers' own Trainer fine-tunes everything, and takes its flags for training.
"""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from transformers import HfArgumentParser, Trainer, TrainingArguments, set_seed

from optimus_hf import OptimusForSequenceClassification, load_sentences
from optimus_hf.tasks import SentenceClassifier


@dataclass
class ScriptArguments:
    train_file: str = field(metadata={"help": "Labelled rows, in any format that the commands read."})
    validation_file: str = field(metadata={"help": "Labelled rows to score."})
    model: str = field(default="general-english", metadata={"help": "An Optimus VAE: a folder or a Hub id."})
    text_column: str | None = None
    pair_column: str | None = field(default=None, metadata={"help": "The column of each row's second sentence."})
    label_column: str | None = None
    regression: bool = field(default=False, metadata={"help": "The labels are numbers to predict."})
    frozen: bool = field(default=False, metadata={"help": "Fit only the linear layer, on features computed once."})
    original_encoder: bool = field(default=False, metadata={"help": "The baseline: the encoder before VAE training."})
    max_train_rows: int | None = field(default=None, metadata={"help": "Train on a random subset of this size."})


def read(source: str, args: ScriptArguments, classifier: SentenceClassifier) -> Any:
    columns = {name: getattr(args, name) for name in ("text_column", "pair_column", "label_column")}
    rows = load_sentences(source, **columns)
    if "label" not in rows.column_names:
        raise ValueError(f"{source} has no label column. Add one, or name it with --label_column.")
    if None in (labels := rows["label"][:]):
        raise ValueError(f"Row {labels.index(None) + 1} of {source} has no label. Give it one, or remove it.")
    try:  # now, and in the file's order, so that a row that is too long is named before any training
        table = rows[:]
        classifier.tokenize(table["text"], table.get("text_pair"))
    except ValueError as error:
        raise ValueError(f"In {source}: {error}") from None
    if not args.regression:
        return rows
    try:
        scores = [float(label) for label in labels]
    except ValueError as error:
        raise ValueError(f"--regression needs numbers as the labels of {source}: {error}.") from error
    for row, score in enumerate(scores, 1):
        if not math.isfinite(score):
            raise ValueError(f"--regression needs numbers, and row {row} of {source} has {score}.")
    return rows.remove_columns("label").add_column("label", scores)


def fine_tune(
    args: ScriptArguments, training: TrainingArguments, start: SentenceClassifier, train: Any, names: list[str]
) -> SentenceClassifier:
    model = OptimusForSequenceClassification.from_pretrained(
        args.model, id2label=dict(enumerate(names)), original_encoder=args.original_encoder
    )
    labels = train["label"] if args.regression else [model.config.label2id[name] for name in train["label"]]
    inputs = start.tokenize(train["text"], train.get("text_pair"))
    rows = [row | {"label": label} for row, label in zip(inputs, labels, strict=True)]
    Trainer(model=model, args=training, train_dataset=rows, processing_class=start.tokenizer).train(
        training.resume_from_checkpoint
    )
    return SentenceClassifier(model, start.tokenizer)


def metrics(answers: list[Any], predicted: list[Any], names: list[str]) -> dict[str, float]:
    """GLUE reports Matthews correlation for CoLA, F1 for MRPC, Spearman for STS-B, and otherwise accuracy."""
    if len(names) == 1:
        return {"spearman": spearmanr(answers, predicted).statistic, "pearson": pearsonr(answers, predicted).statistic}
    f1 = f1_score(answers, predicted, labels=names[1:] if len(names) == 2 else names, average="macro")
    return {"accuracy": accuracy_score(answers, predicted), "f1": f1, "matthews": matthews_corrcoef(answers, predicted)}


def run(args: ScriptArguments, training: TrainingArguments) -> None:
    output = Path(training.output_dir)
    if training.push_to_hub or training.hub_token:
        raise ValueError(
            "The stock Trainer would publish its folder and --hub_token. Call model.push_to_hub afterwards."
        )
    if args.frozen and training.resume_from_checkpoint:
        raise ValueError("--frozen saves no checkpoints. Leave out --resume_from_checkpoint.")
    if args.max_train_rows is not None and args.max_train_rows < 2:
        raise ValueError(f"--max_train_rows must be 2 or more; got {args.max_train_rows}.")
    if training.eval_strategy != "no":
        raise ValueError("The validation file is scored once, at the end. Leave out --eval_strategy.")
    if output.exists() and (output.is_file() or any(output.iterdir())) and not training.resume_from_checkpoint:
        raise ValueError(f"{output} is not an empty folder. Choose another --output_dir.")
    set_seed(training.seed)
    options = {"original_encoder": args.original_encoder, "device": training.device}
    classifier = SentenceClassifier.from_pretrained(args.model, **options)
    train = read(args.train_file, args, classifier).shuffle(seed=training.seed)[: args.max_train_rows]
    valid = read(args.validation_file, args, classifier)[:]
    names = ["score"] if args.regression else sorted(set(train["label"]))
    if not args.regression:
        if len(names) < 2:
            raise ValueError(f"A classifier needs examples of two or more classes; got only {names}.")
        if unknown := sorted(set(valid["label"]) - set(names)):
            raise ValueError(
                f"The label {unknown[0]!r} has no training row. Add some, or for scores pass --regression."
            )

    output.mkdir(parents=True, exist_ok=True)
    precision = torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16)
    if args.frozen:
        with precision:
            rows = train["text"], train["label"], train.get("text_pair")
            classifier.fit(*rows, regression=args.regression, balanced=False)  # the loss that fine-tuning has
    else:
        classifier = fine_tune(args, training, classifier, train, names)
    if training.should_save:
        classifier.save_pretrained(output)
        with precision:
            predicted = classifier.predict(valid["text"], valid.get("text_pair"))
        results = {**metrics(valid["label"], predicted, names), "train_rows": len(train["text"])}
        (output / "eval_results.json").write_text(json.dumps(results))
        print(json.dumps(results))


def main() -> None:
    parser = HfArgumentParser((ScriptArguments, TrainingArguments), description=__doc__)
    try:
        run(*parser.parse_args_into_dataclasses())
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
