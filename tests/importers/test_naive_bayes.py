"""Tests of the importers of naive Bayes base estimators."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import multiclass
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import ovx
from tests.helpers import assert_same_predictions, make_multiclass_data
from tests.importers.helpers import MetaEstimatorReferences


@pytest.mark.parametrize(
    "estimator",
    [
        MultinomialNB(),
        ComplementNB(norm=True),
        BernoulliNB(binarize=1),
        BernoulliNB(binarize=None),
    ],
    ids=repr,
)
def test_naive_bayes_in_meta_estimators_matches_sklearn(estimator):
    X, y = make_multiclass_data(n_features=15)
    X = X.clip(0, 1 if getattr(estimator, "binarize", 1) is None else 9) + 1e-3
    MetaEstimatorReferences(estimator, X, y, sp.csr_matrix(X)).assert_imports("linear")


@pytest.mark.parametrize(
    "estimator",
    [MultinomialNB(), make_pipeline("passthrough", GaussianNB())],
    ids=["compiled", "fallback"],
)
def test_naive_bayes_saturated_probabilities_ranks_by_log_odds(estimator):
    X, y = make_multiclass_data(8, n_features=30)
    model = ovx.OneVsRestClassifier(estimator).fit(abs(X), y)
    X_large = abs(X) * 300
    log_proba = np.array(
        [binary_model.predict_log_proba(X_large) for binary_model in model.estimators_]
    )
    expected = (log_proba[..., 1] - log_proba[..., 0]).argmax(axis=0)
    assert_array_equal(model.predict(X_large), expected)
    assert_array_equal(ovx.to_sklearn(model).predict(X_large), expected)
    sklearn_model = multiclass.OneVsRestClassifier(estimator).fit(abs(X), y)
    assert (sklearn_model.predict(X_large) != expected).any()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_bernoulli_nb_value_at_threshold_is_compared_in_input_dtype(container):
    X, y = make_multiclass_data()
    X = X.clip(0, 0.3).round(1)
    reference = multiclass.OneVsRestClassifier(BernoulliNB(binarize=0.1)).fit(X, y)
    X_float32 = container(X.astype(np.float32))
    assert_same_predictions(ovx.from_sklearn(reference), reference, X_float32)
