"""Adding batches and labels to a fitted model."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB

import ovx
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    LABEL_NAMES,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_multilabel_data,
)


def test_add_label_appends_model_and_rejects_invalid_input():
    X, Y = make_multilabel_data()
    model = ovx.OneVsRestClassifier(LogisticRegression(), threshold=[0.3] * 4)
    model.fit(X, pd.DataFrame(Y[:, :4], columns=LABEL_NAMES[:4]))
    initial_probabilities = model.predict_proba(X)
    model.add_label(X[:90], Y[:90, 4], "soul")
    reference = LogisticRegression().fit(X[:90], Y[:90, 4])
    assert list(model.label_names_) == LABEL_NAMES
    assert_array_equal(model.predict_proba(X)[:, :4], initial_probabilities)
    assert_array_equal(
        model.predict(X),
        np.c_[initial_probabilities, reference.predict_proba(X)[:, 1]] > 0.3,
    )
    for rows, y, name in [
        (X, Y[:, 0], "pop"),
        (X[:, 1:], Y[:, 0], "x"),
        (X, Y[:, 0] + 1, "x"),
    ]:
        with pytest.raises(ValueError):
            model.add_label(rows, y, name)
    assert len(model.estimators_) == 5


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_multilabel_partial_fit_equals_separate_model(cls):
    X, Y = make_multilabel_data()
    Y[:100, 3] = 0
    model = cls(SGDClassifier(random_state=0))
    reference = SGDClassifier(random_state=0)
    for rows in (slice(100), slice(100, 200)):
        model.partial_fit(X[rows], Y[rows])
        reference.partial_fit(X[rows], Y[rows, 3], classes=[0, 1])
    assert_array_equal(model.estimators_[3].coef_, reference.coef_)
    assert model.predict(X).shape == Y.shape
    with pytest.raises(ValueError, match="4 columns for 5"):
        model.partial_fit(X, Y[:, :4])


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_multiclass_partial_fit_matches_sklearn(cls):
    X, y = make_multiclass_data()
    actual, expected = iter_ovx_and_sklearn(cls, SGDClassifier(random_state=0))
    for rows in np.array_split(np.arange(200), 3):
        for model in (actual, expected):
            model.partial_fit(X[rows], y[rows], classes=range(5))
        assert_same_predictions(actual, expected, X)
    with pytest.raises(ValueError, match="subset"):
        actual.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="features"):
        actual.partial_fit(X[:, 1:], y)
    assert_same_predictions(actual, expected, X)


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_with_string_classes_predicts_strings(cls):
    model = cls(MultinomialNB()).partial_fit(np.eye(3), list("abc"), list("cab"))
    assert model.predict(np.eye(3)).tolist() == list("abc")


def test_partial_fit_with_many_features_predicts_with_latest_weights():
    rng, y = np.random.default_rng(0), np.arange(60) % 4
    entries = np.ones(60), (np.arange(60), y * 1000 + rng.integers(3, size=60))
    X = sp.csr_matrix(entries, (60, 1 << 18))
    base_estimator = SGDClassifier(loss="log_loss", random_state=0)
    actual, expected = iter_ovx_and_sklearn(ovx.OneVsRestClassifier, base_estimator)
    for _ in range(2):
        for model in actual, expected:
            model.partial_fit(X, y, range(4))
        assert_same_predictions(actual, expected, X)
    assert ovx.describe(actual).path == "linear"
