"""Linear models on frozen features, and how their accuracy grows with the number of labels."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from ..checks import check_integer, check_positive, check_seed
from ..latent.vectors import as_tensor

REGULARIZATION = 100.0


def few_label_curve(
    features: Any,
    labels: Iterable[Any],
    test_features: Any,
    test_labels: Iterable[Any],
    sizes: Iterable[int] = (1, 5, 10, 25, 50, 100),
    *,
    trials: int = 10,
    seed: int = 0,
    regularization: float = REGULARIZATION,
) -> dict[int, list[float]]:
    """For each size, the test accuracy of each trial: `SentenceClassifier.fit` on that many random rows per class.

    The rows drawn depend only on the labels and the seed, so two encoders' curves can be compared trial by trial.

    Args:
        features, labels: the rows to draw from. `SentenceClassifier.features` gives the features, `[n, hidden]`.
        test_features, test_labels: the rows to score.
    """
    check_integer("trials", trials)
    check_seed(seed)
    pool, test = (as_tensor(each, "features").detach().cpu().double().numpy() for each in (features, test_features))
    if pool.ndim != 2 or test.shape[1:] != pool.shape[1:] or not len(test):
        raise ValueError(f"The features have shapes {pool.shape} and {test.shape}. Pass [n, hidden] from one encoder.")
    names, targets = number_labels(label_names(labels, len(pool)))
    answers = label_names(test_labels, len(test))
    if unknown := sorted(set(answers) - set(names)):
        raise ValueError(f"The test label {unknown[0]!r} is not among the training labels: {', '.join(names[:20])}.")
    counts = np.bincount(targets)
    for size in (sizes := list(sizes)):
        check_integer("Each size", size)
        if size > counts.min():
            raise ValueError(
                f"The class {names[counts.argmin()]!r} has {counts.min():,} examples, too few to draw {size:,}. "
                "Add some, or use smaller sizes."
            )

    def accuracy(rows: np.ndarray) -> float:
        weight, bias = fit_linear(pool[rows], targets[rows], regularization)
        return float((np.array(names)[(test @ weight.T + bias).argmax(1)] == answers).mean())

    return {int(size): [accuracy(draw(targets, size, seed, trial)) for trial in range(trials)] for size in sizes}


def draw(targets: np.ndarray, size: int, seed: int, trial: int) -> np.ndarray:
    """The numbers of `size` rows of each class."""
    generator = np.random.default_rng([seed, size, trial])
    return np.concatenate([generator.choice(np.flatnonzero(targets == c), size, False) for c in np.unique(targets)])


def fit_linear(
    features: np.ndarray, targets: np.ndarray, regularization: float, balanced: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of logistic regression on class numbers, or of ridge regression on floats.

    The penalty applies to features that are centred and share one scale, so that one strength suits any encoder.
    It spares the bias, so with few rows the commonest class would always win, unless the classes are `balanced`.
    """
    from sklearn.linear_model import LogisticRegression, Ridge

    check_positive("regularization", regularization)
    centre = features.mean(0)
    scale = (features - centre).std() or 1.0
    regression = targets.dtype.kind == "f"
    options = {"C": 1 / regularization, "max_iter": 1000, "class_weight": "balanced" if balanced else None}
    solver = Ridge(regularization) if regression else LogisticRegression(**options)
    solver.fit((features - centre) / scale, targets)
    weight = np.atleast_2d(solver.coef_) / scale
    bias = solver.intercept_ - weight @ centre
    if len(weight) == 1 and not regression:  # scikit-learn gives two classes one logit
        return np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    return weight, bias


def label_names(labels: Any, rows: int) -> list[str]:
    if isinstance(labels, str | bytes | Mapping | Set) or not isinstance(labels, Iterable):
        raise ValueError(f"labels must be a list with one label for each row; got {type(labels).__name__}.")
    values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if len(values) != rows:
        raise ValueError(f"Got {len(values):,} labels for {rows:,} rows. Pass one each.")
    names = [label_name(value) for value in values]
    if "" in names:
        raise ValueError(f"Row {names.index('') + 1:,} has no label. Give it one, or remove it.")
    return names


def label_name(label: Any) -> str:
    """A label as a stripped string, which is empty if it is missing. 1, 1.0 and a tensor of either are all "1"."""
    value = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise ValueError(f"A label must be one string or number; got the {type(value).__name__} {value!r:.40}.")
    if value is None or (value == value) is not True:  # NaN differs from itself, and pandas' NA answers NA
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def number_labels(labels: list[str]) -> tuple[list[str], np.ndarray]:
    """The classes in sorted order, and each row's number."""
    names, targets = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise ValueError(f"A classifier needs examples of two or more classes; got only {names.tolist()}.")
    return names.tolist(), targets
