"""How well replies fit their references, and how much they sound like the style. Each score is one for each context."""

import re
from itertools import chain

import numpy as np
import torch
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from transformers import AutoModel, AutoTokenizer

RESAMPLES = 1000


def tokens(text):
    return re.findall(r"\w+(?:'\w+)?|[^\w\s]", text.lower())


def shared_words(reply, turn):
    """How many of the reply's words are in the turn."""
    said = set(tokens(turn))
    return sum(word in said for word in tokens(reply) if word[0].isalnum())


def recall_and_precision(replies, references):
    """The paper's: each reference's best BLEU among the replies, and the mean BLEU of all pairs."""
    smoothing, written = SmoothingFunction().method7, list(map(tokens, replies))
    scores = np.array(
        [
            [sentence_bleu([wanted], reply, (1 / 3,) * 3, smoothing) for reply in written]
            for wanted in map(tokens, references)
        ]
    )
    return scores.max(1).mean(), scores.mean()


class Embedder:
    """Mean-pooled sentence embeddings, from a model that is no part of the one being judged."""

    def __init__(self, name):
        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        self.known = {}

    @torch.no_grad()
    def similarities(self, replies, references):
        """For each context, the mean cosine of all pairs of a reply and a reference."""
        new = sorted(set(chain(*replies, *references)) - self.known.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(new), 128):
            texts = new[start : start + 128]
            batch = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
            sums = (self.model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
            self.known.update(zip(texts, torch.nn.functional.normalize(sums).numpy(), strict=True))
        return [self._mean(ours) @ self._mean(theirs) for ours, theirs in zip(replies, references, strict=True)]

    def _mean(self, texts):
        return np.mean([self.known[text] for text in texts], axis=0)


class StyleJudge:
    """Logistic regression on words and word pairs. It shares nothing with the model, and sees no case or marks."""

    def __init__(self, ordinary, styled):
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=3, token_pattern=r"\w+(?:'\w+)?", sublinear_tf=True)
        self.model = make_pipeline(words, LogisticRegression(C=4, class_weight="balanced", solver="liblinear"))
        self.model.fit(*_labelled(ordinary, styled))

    def accuracy(self, ordinary, styled):
        texts, labels = _labelled(ordinary, styled)
        return balanced_accuracy_score(labels, self.model.predict(texts))

    def score(self, texts):
        return self.model.predict_proba(texts)[:, 1].mean()


def _labelled(ordinary, styled):
    return [*ordinary, *styled], [0] * len(ordinary) + [1] * len(styled)


def resampled(scores):
    """Each figure on all the contexts, and then on resamples of them, which are the same for every system."""
    count = len(scores["recall"])
    rows = np.vstack([np.arange(count), np.random.default_rng(0).integers(count, size=(RESAMPLES, count))])
    means = {name: np.asarray(values, dtype=float)[rows].mean(1) for name, values in scores.items()}
    total = np.maximum(means["recall"] + means["precision"], 1e-12)
    return means | {"f1": 2 * means["recall"] * means["precision"] / total}


def with_error(values):
    return {"value": round(float(values[0]), 4), "standard_error": round(float(values[1:].std()), 4)}
