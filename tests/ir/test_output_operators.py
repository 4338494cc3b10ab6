"""Tests of the output operators, against references and on degenerate scores."""

import copy
from itertools import combinations, product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    META_ESTIMATORS,
    X_1D,
    Y_BINARY,
    assert_scores_close,
    make_multiclass_data,
    make_multilabel_data,
    to_dense,
)
from tests.reference import scores as reference


def compute_reference_label_ranking(estimator, X, Y):
    def fit_and_predict(row_mask, y):
        if len(set(y)) < 2:
            return np.full(len(X), y[0] if len(y) else 0.5)
        return clone(estimator).fit(X[row_mask], y).predict(X)

    votes = np.array([fit_and_predict(slice(None), column) for column in Y.T], float)
    virtual_label_votes = (1 - votes).sum(axis=0)
    for i, j in combinations(range(Y.shape[1]), 2):
        row_mask = Y[:, i] != Y[:, j]
        predictions = fit_and_predict(row_mask, Y[row_mask, j])
        votes[j] += predictions
        votes[i] += 1 - predictions
    return (votes - virtual_label_votes).T


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC(), GaussianNB()])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_label_ranking_multilabel_matches_reference(estimator, container):
    X, Y = make_multilabel_data(7)
    Y[:, 1], Y[:, 2], Y[:, 5] = Y[:, 0], 0, Y[:, 4] & Y[:, 5]
    model = ovx.OneVsOneClassifier(estimator).fit(X, container(Y))
    expected = compute_reference_label_ranking(estimator, X, Y)
    decision = model.decision_function(X)
    assert_array_equal(np.ceil(2 * decision) / 2, expected)
    centered_predictions = model.estimators_[0].predict(X) - 0.5
    assert_array_equal(
        np.sign((decision - expected + 0.25)[:, 0]), np.sign(centered_predictions)
    )
    assert_array_equal(to_dense(model.predict(X)), expected > 0)
    assert sp.issparse(model.predict(X)) == (container is sp.csr_array)
    assert_array_equal(
        ovx.predict_top_k(model, X, 3)[0], reference.select_top_k(decision.tolist(), 3)
    )


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_coupling_with_predict_proba_matches_reference(estimator, n_classes):
    X, y = make_multiclass_data(n_classes)
    model = ovx.OneVsOneClassifier(estimator, combine="coupling").fit(X, y)
    pairwise_proba = np.transpose(
        [binary_model.predict_proba(X)[:, 1] for binary_model in model.estimators_]
    )
    expected = np.array(reference.couple_probabilities(pairwise_proba.tolist()))
    assert_scores_close(model.predict_proba(X), expected)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert_allclose(
        ovx.predict_top_k(model, X, 2)[1], -np.sort(-expected)[:, :2], atol=1e-12
    )
    decision = model.decision_function(X)
    assert_array_equal(
        decision > 0 if n_classes == 2 else decision.argmax(1), model.predict(X)
    )
    with pytest.raises(AttributeError, match='combine="coupling"'):
        model.set_params(combine="vote").predict_proba(X)


def test_coupling_without_predict_proba_raises():
    with pytest.raises(ValueError, match="predict_proba"):
        ovx.OneVsOneClassifier(LinearSVC(), combine="coupling").fit(
            *make_multiclass_data()
        )


def test_code_distance_ignores_constant_columns():
    X, y = make_multiclass_data(4)
    model = ovx.OutputCodeClassifier(LinearSVC(), code_size=5, random_state=0).fit(X, y)
    is_non_constant = np.ptp(model.code_book_, axis=0) > 0
    assert not is_non_constant.all()
    scores = np.transpose(
        [estimator.decision_function(X) for estimator in model.estimators_]
    )
    expected = -np.linalg.norm(
        (scores[:, None] - model.code_book_)[..., is_non_constant], axis=2
    )
    assert_scores_close(model.decision_function(X), expected)
    assert_array_equal(
        ovx.predict_top_k(model, X, 2)[0], reference.select_top_k(expected.tolist(), 2)
    )


def test_predict_custom_decision_threshold_is_respected():
    estimator = FixedThresholdClassifier(
        LogisticRegression(), threshold=0.9, response_method="predict_proba"
    )
    expected = [0, 0, 0, 0, 0, 1]
    model = OneVsRestClassifier(estimator).fit(X_1D, np.c_[Y_BINARY, Y_BINARY])
    assert_array_equal(model.predict(X_1D).T, [expected] * 2)
    assert_array_equal(
        OneVsRestClassifier(estimator).fit(X_1D, Y_BINARY).predict(X_1D), expected
    )
    model = OneVsOneClassifier(estimator).fit(X_1D, Y_BINARY)
    assert_array_equal(model.predict(X_1D), expected)
    assert_array_equal(model.decision_function(X_1D) > 0, expected)


def test_vote_ties_between_probabilities_are_unbiased():
    X, y = make_multiclass_data(6, 300, cluster_std=3)
    estimator = DecisionTreeClassifier(max_depth=3, random_state=0)
    X_test = make_multiclass_data(6, 3000, seed=1, cluster_std=3)[0]
    decision = OneVsOneClassifier(estimator).fit(X, y).decision_function(X_test)
    has_max_votes = decision.round() == decision.round().max(axis=1, keepdims=True)
    is_tied = has_max_votes.sum(axis=1) > 1
    last_tied_class = 5 - has_max_votes[is_tied, ::-1].argmax(axis=1)
    assert 0.3 < np.mean(decision[is_tied].argmax(axis=1) == last_tied_class) < 0.7


def test_vote_regressors_use_threshold_of_one_half():
    X, y = load_iris(return_X_y=True)
    model = OneVsOneClassifier(LinearRegression()).fit(X, y)
    scores = (
        np.transpose([estimator.predict(X) for estimator in model.estimators_]) - 0.5
    )
    assert_allclose(model.decision_function(X), ovx.tally_votes(scores))
    assert model.score(X, y) > 0.97


def test_predict_proba_all_zero_row_becomes_uniform():
    model = OneVsRestClassifier(DecisionTreeClassifier()).fit(np.eye(3), [0, 1, 2])
    assert_allclose(model.predict_proba([[0, 0, 0]]), [[1 / 3] * 3])


@pytest.mark.parametrize("use_fallback", [False, True])
def test_predict_proba_underflow_preserves_ratios(use_fallback):
    class OverriddenProbaClassifier(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X)

    X, y = make_multiclass_data()
    model = OneVsRestClassifier(
        OverriddenProbaClassifier() if use_fallback else LogisticRegression()
    ).fit(X, y)
    for estimator in model.estimators_:
        estimator.intercept_ -= 2000
    assert_allclose(model.predict_proba(X), softmax(model.decision_function(X), axis=1))


class NanScoreSVC(SVC):
    def decision_function(self, X):
        return super().decision_function(X) * np.nan


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_predict_nan_score_raises(meta_estimator):
    X, y = make_multiclass_data(9, 600)
    X_train, y = X[:90], y[:90]
    linear_model = meta_estimator(LogisticRegression()).fit(X_train, y)
    non_constant_estimators = [
        estimator
        for estimator in linear_model.estimators_
        if hasattr(estimator, "coef_")
    ]
    non_constant_estimators[-1].coef_[0, 0] = np.nan
    models = [linear_model, meta_estimator(NanScoreSVC()).fit(X_train, y)]
    if meta_estimator is not OutputCodeClassifier:
        models.append(meta_estimator(NanScoreSVC()).fit(X_train, np.c_[y > 2, y > 5]))
    for fitted_model, n_rows in product(models, (1, 600)):
        model = copy.deepcopy(fitted_model)  # Each batch size must be the first call.
        with pytest.raises(ValueError, match="score of NaN"):
            model.predict(X[:n_rows])
        with pytest.raises(ValueError, match="score of NaN"):
            ovx.predict_top_k(model, X[:n_rows], 1)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn.naive_bayes")
@pytest.mark.parametrize("estimator", [SGDClassifier(random_state=0), GaussianNB()])
def test_vote_pair_without_training_rows_assigns_half_votes(estimator):
    model = OneVsOneClassifier(estimator).partial_fit(X_1D, Y_BINARY, classes=range(4))
    decision = model.decision_function(X_1D)
    assert_allclose(decision[:, 2:], 0.5, atol=1 / 3)
    assert_array_equal(model.predict(X_1D), decision.argmax(axis=1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "estimator", [GaussianNB(), VotingClassifier([("nb", GaussianNB())], voting="soft")]
)
def test_predict_nan_in_decisive_comparison_raises(estimator):
    X, y = load_iris(return_X_y=True)
    X[y < 2] = 1
    with pytest.raises(ValueError, match="score of NaN"):
        OneVsOneClassifier(estimator).fit(X, y).predict(X[:1])
    with pytest.raises(ValueError, match="score of NaN"):
        OneVsRestClassifier(estimator).fit(X[y < 2], y[y < 2]).predict(X[:1])
