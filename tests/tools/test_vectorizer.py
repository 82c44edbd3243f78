import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tiny import CORPUS

from optimus_hf import LatentSpace, SentenceVectorizer

TEXTS = CORPUS[::41]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda texts: pd.DataFrame({"text": texts})])
def test_it_gives_embeds_vectors_for_any_column(space, shipped, form):
    np.testing.assert_array_equal(SentenceVectorizer().fit_transform(form(TEXTS)), space.embed(TEXTS))


def test_latents_come_back_as_sentences(space, trained):
    assert not hasattr(SentenceVectorizer(trained), "inverse_transform")
    steps = make_pipeline(SentenceVectorizer(trained, output="latent"), StandardScaler())
    assert list(steps.inverse_transform(steps.fit_transform(TEXTS))) == space.reconstruct(TEXTS)
    np.testing.assert_array_equal(steps[0].transform(TEXTS), space.encode(TEXTS))


def test_it_names_its_columns_in_a_table(build, tmp_path):
    LatentSpace(*build(learned_size=8, wording_tokens=16)).save_pretrained(tmp_path)
    table = pd.DataFrame({"text": TEXTS[:3]}, index=[7, 8, 9])
    steps = make_column_transformer((SentenceVectorizer(tmp_path), "text"), verbose_feature_names_out=False)
    vectors = steps.set_output(transform="pandas").fit_transform(table)
    assert (list(vectors), list(vectors.index)) == ([f"embedding{n}" for n in range(8)], [7, 8, 9])


@pytest.mark.slow
def test_two_jobs_score_as_one(trained):
    labels = ["dog" in text or "girl" in text for text in TEXTS]
    steps = make_pipeline(SentenceVectorizer(trained), LogisticRegression(C=100))
    one, two = (cross_val_score(steps, TEXTS, labels, cv=2, n_jobs=jobs, error_score="raise") for jobs in (1, 2))
    assert list(one) == list(two)


def test_a_pickle_is_small_and_refuses_a_model_that_has_changed(build, make_trainer, tmp_path):
    space = LatentSpace(*build())
    space.save_pretrained(tmp_path / "model")
    vectorizer = SentenceVectorizer(tmp_path / "model").fit(TEXTS)
    saved = pickle.dumps(vectorizer)
    assert len(saved) < 5000 and clone(vectorizer).get_params() == vectorizer.get_params()
    np.testing.assert_array_equal(pickle.loads(saved).transform(TEXTS), vectorizer.transform(TEXTS))
    make_trainer(space.model, space.processor, max_steps=1, learning_rate=5e-5).train()
    space.save_pretrained(tmp_path / "model")
    with pytest.raises(ValueError, match="fit again"):
        pickle.loads(saved).transform(TEXTS)
    np.testing.assert_array_equal(pickle.loads(saved).fit_transform(TEXTS), space.embed(TEXTS))


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, "A dog", "Put it in a list"),
        ({}, np.array([["a", "b"]]), "one column"),
        ({}, pd.Series(["A dog", None]), "Sentence 2 of 2"),
        ({"output": "words"}, TEXTS, "output"),
        ({"model": 3}, TEXTS, "folder or a Hub id"),
    ],
)
def test_bad_input_is_named(shipped, options, given, message):
    with pytest.raises(ValueError, match=message):
        SentenceVectorizer(**options).fit_transform(given)
