"""`SentenceVectorizer`: a text VAE as a scikit-learn transformer."""

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metaestimators import available_if

from ..checks import check_choice
from ..models.differences import are_same_sizes, weight_sizes
from ..models.sentences import as_sentences
from ..space import LatentSpace

OUTPUTS = ("embedding", "latent")


class SentenceVectorizer(TransformerMixin, BaseEstimator):
    """Sentences -> a float32 array with a row for each. It learns nothing, so `fit` only opens the model.

    A pickle holds the model's name and no weights. It refuses a model that has changed since `fit`.

    Args:
        model: a folder or a Hub id. The default is the included model.
        output: `"embedding"` for the vectors of `LatentSpace.embed`, or `"latent"` for those of `encode`, which
            `inverse_transform` decodes.
        batch_size, device, revision: as in `LatentSpace.from_pretrained`.
    """

    _space: LatentSpace | None = None
    _opened_with: Any = None

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        output: str = "embedding",
        batch_size: int = 64,
        device: str | None = None,
        revision: str | None = None,
    ) -> None:
        self.model = model
        self.output = output
        self.batch_size = batch_size
        self.device = device
        self.revision = revision

    def fit(self, X: Any = None, y: Any = None) -> "SentenceVectorizer":
        """Open the model as it is now."""
        self._space = None
        self.__dict__.pop("weight_sizes_", None)
        self._open()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The vectors of a list, an array, a Series, or a table of one column."""
        if isinstance(X, str):
            raise ValueError("Expected a list of sentences, and got one string. Put it in a list.")
        if getattr(X, "ndim", 1) == 2:
            if X.shape[1] != 1:
                raise ValueError(f"Expected one column of sentences; got {X.shape[1]}. Select it first.")
            X = np.asarray(X)[:, 0]
        sentences, space = as_sentences(X), self._open()
        return (space.encode if self.output == "latent" else space.embed)(sentences).numpy()

    @available_if(lambda self: self.output == "latent")
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The sentence that each row decodes to."""
        return np.array(self._open().decode(np.asarray(X)), dtype=object)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`embedding0`, `embedding1`, … or `latent0`, …"""
        config = self._open().model.config
        width = config.latent_size if self.output == "latent" else config._embedding_size
        return np.array([f"{self.output}{column}" for column in range(width)], dtype=object)

    def _open(self) -> LatentSpace:
        check_choice("output", self.output, OUTPUTS)
        if not isinstance(self.model, str | os.PathLike | None):
            raise ValueError(f"model must be a folder or a Hub id; got {type(self.model).__name__}. Save it first.")
        options: Any = {"batch_size": self.batch_size, "device": self.device, "revision": self.revision}
        if self._space is None or self._opened_with != (self.model, options):
            space = LatentSpace.from_pretrained(self.model, **options)
            sizes = weight_sizes(space.model)
            if not are_same_sizes(self.__dict__.setdefault("weight_sizes_", sizes), sizes):
                raise ValueError(
                    f"{self.model or 'The included model'} is not the model that this vectorizer was fitted with, so "
                    "its vectors differ. Name that model with set_params(model=...), or fit again."
                )
            self._space, self._opened_with = space, (self.model, options)
        return self._space

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_space", "_opened_with")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array, tags.requires_fit = True, False, False
        return tags
