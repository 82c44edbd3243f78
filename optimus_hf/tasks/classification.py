"""`SentenceClassifier`: strings in, labels out."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..checks import NotFiniteError, check_flag, check_integer, check_positive
from ..models.loading import checked_options
from ..models.lora import without_peft_wrapper
from ..models.modes import inference
from ..models.optimus.backbones import max_positions
from ..models.optimus.modeling_classifier import OptimusForSequenceClassification, load_encoder_tokenizer
from ..models.processing import MAX_LENGTH
from ..models.sentences import as_sentences, check_lengths
from ..models.tokenizing import tokenize, warn_of_unread_text
from ..models.vocabularies import check_ids, check_tokenizers
from ..saving.folders import save_model
from ..saving.sources import locate
from ..space import Sentences
from .few_labels import REGULARIZATION, fit_linear, label_names, number_labels


class SentenceClassifier:
    """`OptimusForSequenceClassification` behind a string interface, with a quick fit on frozen features.

    Every method works in batches, keeps the order of its input, and never truncates. `pairs` holds the second sentence
    of each row.

    Args:
        model, tokenizer: the classifier, and its encoder's tokenizer. `fit` changes this model.
        batch_size: how many rows go through the encoder at once.
    """

    def __init__(self, model: OptimusForSequenceClassification, tokenizer: Any, batch_size: int = 64) -> None:
        check_integer("batch_size", batch_size)
        if not isinstance(model := without_peft_wrapper(model), OptimusForSequenceClassification):
            raise ValueError(f"Expected an OptimusForSequenceClassification; got {type(model).__name__}.")
        self.model = model
        self.tokenizer = getattr(tokenizer, "encoder_tokenizer", tokenizer)
        self.batch_size = batch_size
        check_tokenizers(model.config, {"encoder": self.tokenizer})

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | os.PathLike[str] | None = None,
        *,
        original_encoder: bool | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = torch.float32,
        batch_size: int = 64,
        **hub_options: Any,
    ) -> "SentenceClassifier":
        """Open a saved classifier, or start from an Optimus VAE, by default the shipped one.

        By default it takes the encoder of `LatentSpace.embed`. `original_encoder=True` takes the one that the VAE
        started from, and False the one that it trained. The rest is as in `LatentSpace`.
        """
        device, dtype = checked_options(device, dtype, hub_options)
        source = locate(name_or_path)
        model = OptimusForSequenceClassification.from_pretrained(
            source, original_encoder=original_encoder, dtype=dtype, **hub_options
        )
        return cls(model.to(device), load_encoder_tokenizer(source, hub_options), batch_size)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Save the model and the tokenizer, as the Auto classes and `pipeline("text-classification")` read them."""
        save_model(folder, self.model, self.tokenizer, card=False)

    def features(self, sentences: Sentences, pairs: Sentences | None = None) -> Tensor:
        """The encoder's pooled features, `[n, hidden]`, in float32 on the CPU."""
        rows = self.tokenize(sentences, pairs)
        order = sorted(range(len(rows)), key=lambda row: -len(rows[row]["input_ids"]))
        features = torch.empty(len(rows), self.model.config.encoder.hidden_size)
        with inference(self.model):
            for start in tqdm(range(0, len(rows), self.batch_size), "Encoding", disable=len(rows) <= self.batch_size):
                chosen = order[start : start + self.batch_size]
                # On the right whatever the tokenizer says: that moves no position, and XLNet's summary is still found.
                batch = self.tokenizer.pad(
                    [rows[row] for row in chosen], padding_side="right", return_attention_mask=True, return_tensors="pt"
                )
                check_ids(self.model.config, "encoder", batch["input_ids"])
                features[chosen] = self.model.features(**batch.to(self.model.device)).float().cpu()
        if not features.isfinite().all():
            raise NotFiniteError("features")
        return features

    def fit(
        self,
        sentences: Sentences,
        labels: Iterable[Any],
        pairs: Sentences | None = None,
        *,
        regression: bool = False,
        regularization: float = REGULARIZATION,
        balanced: bool = True,
    ) -> "SentenceClassifier":
        """Replace the model's linear layer and its labels with ones fitted to these rows. The encoder is unchanged.

        Args:
            labels: one for each sentence. Classes are kept as strings.
            regression: read the labels as numbers, and predict a number.
            regularization: the strength of the L2 penalty, on centred features of unit mean square.
            balanced: weigh every class equally. False learns how common each is, which takes hundreds of rows.
        """
        check_flag("balanced", balanced)
        check_flag("regression", regression)
        check_positive("regularization", regularization)
        texts = as_sentences(sentences)
        given = label_names(labels, len(texts))
        names, targets = (["score"], _scores(given)) if regression else number_labels(given)
        weight, bias = fit_linear(self.features(texts, pairs).double().numpy(), targets, regularization, balanced)
        layer = nn.Linear(weight.shape[1], len(names), device=self.model.device)
        layer.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
        self.model.classifier, config = layer, self.model.config
        config.id2label, config.label2id = dict(enumerate(names)), {name: row for row, name in enumerate(names)}
        config.problem_type = "regression" if regression else "single_label_classification"
        return self

    def predict(self, sentences: Sentences, pairs: Sentences | None = None) -> list[Any]:
        """The likeliest label of each row, or its number after regression."""
        config, layer = self.model.config, self.model.classifier
        if config.problem_type is None:  # the first loss sets it
            raise ValueError("This classifier has not been trained. Call fit, or train its model with Trainer.")
        weight, bias = (each.detach().cpu().double() for each in (layer.weight, layer.bias))
        logits = self.features(sentences, pairs).double() @ weight.T + bias
        if not logits.isfinite().all():
            raise NotFiniteError("logits")
        if config.problem_type == "regression":
            return logits.squeeze(1).tolist()
        return [config.id2label[number] for number in logits.argmax(1).tolist()]

    def tokenize(self, sentences: Sentences, pairs: Sentences | None = None) -> list[dict[str, list[int]]]:
        """The encoder's inputs for each row, unpadded, as `Trainer` takes them. A row that is too long is an error."""
        texts, seconds = as_sentences(sentences), None if pairs is None else as_sentences(pairs)
        if seconds is not None and len(seconds) != len(texts):
            raise ValueError(f"Got {len(seconds):,} pairs for {len(texts):,} sentences. Pass one each.")
        if not texts:
            return []
        columns = tokenize(self.tokenizer, texts, seconds)
        limit = min(max_positions(self.model.config.encoder), MAX_LENGTH)
        check_lengths(texts, [len(ids) for ids in columns["input_ids"]], limit)
        warn_of_unread_text(self.tokenizer, texts + (seconds or []), "the input")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _scores(labels: list[str]) -> np.ndarray:
    for row, label in enumerate(labels, 1):
        try:
            finite = math.isfinite(float(label))
        except ValueError:
            finite = False
        if not finite:
            raise ValueError(
                f"Regression needs numbers, and row {row:,} has the label {label!r}. Correct or remove it."
            )
    if len(labels) < 2:
        raise ValueError(f"Regression needs two or more rows; got {len(labels)}.")
    return np.array([float(label) for label in labels])
