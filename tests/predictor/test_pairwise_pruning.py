"""Tests of QWeighted voting, which skips comparisons that cannot change the winner."""

import copy
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONSTANT_LABELS,
    assert_scores_close,
    compute_reference_votes,
    make_exact_floats,
    make_multiclass_data,
)
from tests.internals import disable_derived_weights
from tests.linear_models import get_exact_model
from tests.reference import scores as reference
from tests.reference.models import make_linear_model


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("input_dtype", "weight_dtype"), [("f4", "f4"), ("f8", "f8"), ("f8", "f4")]
)
@pytest.mark.parametrize("n_classes", [3, 8, 12, 17, 35])
def test_one_vs_one_random_weights_predict_matches_full_vote(
    instruction_set, container, input_dtype, weight_dtype, n_classes
):
    """Random weights have no consistent ranking: the worst case for QWeighted."""
    n_pairs = n_classes * (n_classes - 1) // 2
    exact_model = get_exact_model("one", n_pairs, 3, weight_dtype)
    X = make_exact_floats(np.random.default_rng(n_classes), 700, 3, dtype=input_dtype)
    model, scores = exact_model.to_ovx(), exact_model.compute_scores(X.astype(float))
    X, expected = container(X), ovx.tally_votes(scores)
    assert_array_equal(model.decision_function(X), expected)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    reference_votes = reference.tally_votes(scores[:9].tolist())
    assert_array_equal(model.predict(X[:9]), reference.argmax(reference_votes))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("has_tables", "n_rows"), [(True, 1), (True, 99), (False, 99)])
def test_qweighted_many_classes_replaces_full_vote(
    instruction_set, created_kernels, monkeypatch, container, has_tables, n_rows, dtype
):
    if not has_tables:
        disable_derived_weights(monkeypatch)
    exact_model = get_exact_model("one", 67 * 66 // 2, 5, dtype)
    model = exact_model.to_ovx()
    X = make_exact_floats(np.random.default_rng(1), n_rows, 5, dtype=dtype)
    X[1::7] = 0
    expected = ovx.tally_votes(exact_model.compute_scores(X)).argmax(axis=1)
    assert_array_equal(model.predict(container(X)), expected)
    assert created_kernels["QWeightedSink"] and not created_kernels["VoteArgMaxSink"]
    (weight_tables,) = created_kernels["PerClassWeightTables"]
    assert weight_tables.has_tables == has_tables


@pytest.mark.parametrize("weight_dtype", FLOAT_DTYPES)
def test_qweighted_sparse_input_rounds_like_full_vote(
    instruction_set, created_kernels, monkeypatch, weight_dtype
):
    """The terms of each decision value cancel, so rounding determines its sign."""
    disable_derived_weights(monkeypatch)
    rng = np.random.default_rng(0)
    weights = np.tile(rng.normal(size=(780, 3)), 2).astype(weight_dtype)
    intercepts = np.zeros(780, weight_dtype)
    model = ovx.from_sklearn(make_linear_model("one", weights, intercepts))
    values = rng.normal(size=(300, 3))
    X = sp.csr_array(np.c_[values, -values])
    votes = model.decision_function(X).round()
    assert_array_equal(votes[range(300), model.predict(X)], votes.max(axis=1))
    assert created_kernels["QWeightedSink"]
    X.data[-1] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        model.predict(X)


@cache
def get_saturated_model(n_classes, scale):
    n_pairs = n_classes * (n_classes - 1) // 2
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(n_pairs, 5)) * scale
    model = make_linear_model("one", weights, np.zeros(n_pairs))
    X = rng.normal(size=(300, 5))
    return model, X, model.predict(X)


@pytest.mark.parametrize("n_classes", [4, 30])
@pytest.mark.parametrize("n_rows", [9, 300])
@pytest.mark.parametrize("scale", [1, 1e17, 1e20])
def test_one_vs_one_saturated_confidence_breaks_ties_consistently(
    instruction_set, n_classes, n_rows, scale
):
    sklearn_model, X, expected = get_saturated_model(n_classes, scale)
    model, X, expected = ovx.from_sklearn(sklearn_model), X[:n_rows], expected[:n_rows]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.decision_function(X).argmax(axis=1), expected)
    assert_array_equal(ovx.predict_top_k(model, X, 1)[0][:, 0], expected)


@pytest.mark.parametrize(
    ("estimator", "class_weight"),
    [(LinearRegression(), None), (RidgeClassifier(), {3: 0, 4: 0})],
    ids=["regressor", "empty_pair"],
)
@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
def test_one_vs_one_nonstandard_votes_predict_matches_full_vote(
    estimator, class_weight
):
    """Regressors and pairs without rows do not vote by the sign of a decision value."""
    X, y = make_multiclass_data(12, 240, 3)
    model = ovx.OneVsOneClassifier(estimator, class_weight=class_weight).fit(X, y)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


@pytest.fixture(scope="module")
def one_vs_one_trees():
    X, y = make_multiclass_data(12, 600)
    return ovx.OneVsOneClassifier(DecisionTreeClassifier(max_depth=3)).fit(X, y)


@pytest.mark.parametrize("n_rows", [1, 2, 40, 5000])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_python_qweighted_predict_matches_full_vote(one_vs_one_trees, n_rows, n_jobs):
    model = copy.deepcopy(one_vs_one_trees)
    X = make_multiclass_data(12, n_rows, seed=1)[0]
    expected = compute_reference_votes(model, X)
    model.set_params(n_jobs=n_jobs)
    assert_scores_close(model.decision_function(X), expected)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("n_rows", [1, 2500])
def test_python_qweighted_skips_most_pairs(record_calls, n_rows):
    X, y = make_multiclass_data(12, 2500, cluster_std=0.3)
    model = ovx.OneVsOneClassifier(KNeighborsClassifier(3))
    # The first call checks every estimator for NaN.
    model.fit(X[:240], y[:240]).predict(X[:1])
    row_counts, X = record_calls(KNeighborsClassifier, "predict_proba"), X[:n_rows]
    actual = model.predict(X)
    assert 11 <= sum(row_counts) / n_rows < 33  # There are 66 pairs.
    assert_array_equal(actual, compute_reference_votes(model, X).argmax(axis=1))


def test_python_qweighted_naive_bayes_skips_most_pairs(monkeypatch):
    X, y = make_multiclass_data(20, 6000, cluster_std=0.3)
    model = ovx.OneVsOneClassifier(GaussianNB()).fit(X, y)
    row_counts = []

    def record_and_predict(estimator, X):
        row_counts.append(len(X))
        return estimator.predict_log_proba(X)

    monkeypatch.setattr(GaussianNB, "predict_joint_log_proba", record_and_predict)
    model.predict(X)
    assert 19 <= sum(row_counts) / len(X) < 40  # There are 190 pairs.


def test_python_vote_small_batch_with_ties_calls_each_estimator_once(record_calls):
    X, y = make_multiclass_data(12, 540)
    model = ovx.OneVsOneClassifier(KNeighborsClassifier(3))
    model.fit(X[:240], np.random.default_rng(0).permutation(y[:240]))
    row_counts = record_calls(KNeighborsClassifier, "predict_proba")
    actual = model.predict(X[240:])
    assert row_counts == [300] * 66
    assert_array_equal(actual, compute_reference_votes(model, X[240:]).argmax(axis=1))
