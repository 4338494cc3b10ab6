"""The linear fitters accept any sparse layout, and return scikit-learn models."""

import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC

from ovx import OneVsRestClassifier
from ovx._training.linear import base
from ovx._training.linear.newton import NewtonSolver
from ovx._utils import thread_pool
from tests.helpers import LAYOUTS, make_multiclass_data
from tests.training.helpers import stack_weights
from tests.training.linear.reference import STRICT_WARNING_FILTERS

pytestmark = STRICT_WARNING_FILTERS
X = np.random.default_rng(0).normal(size=(30, 5))
y = np.arange(30) % 3


def get_attribute_types(model):
    return {
        name: (type(value), np.shape(value), getattr(value, "dtype", None))
        for name, value in vars(model).items()
        if name != "n_iter_"  # Only some ridge solvers set `n_iter_`.
    }


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(solver="newton-cg"),
        LogisticRegression(solver="newton-cholesky"),
        LogisticRegression(solver="saga", max_iter=1000, random_state=0),
        LogisticRegression(fit_intercept=False),
        LinearSVC(),
        LinearSVC(fit_intercept=False),
        RidgeClassifier(),
        RidgeClassifier(solver="lsqr"),
        RidgeClassifier(fit_intercept=False),
    ],
    ids=repr,
)
def test_joint_model_attribute_types_match_clone_fit(estimator, dtype, container):
    X_input = container(X.astype(dtype))
    expected, actual = (
        OneVsRestClassifier(estimator, fit_method=method)
        .fit(X_input, y == 1)
        .estimators_[0]
        for method in ("each", "joint")
    )
    assert get_attribute_types(actual) == get_attribute_types(expected)
    assert actual.get_params() == expected.get_params()
    assert actual.n_features_in_ == 5


@pytest.mark.parametrize("solver", ["svd", "sparse_cg", "sag", "saga"])
def test_joint_fit_any_ridge_solver_gives_same_coef(solver):
    actual, expected = (
        OneVsRestClassifier(estimator, fit_method="joint").fit(X, y)
        for estimator in (RidgeClassifier(solver=solver), RidgeClassifier())
    )
    assert_array_equal(actual.coef_, expected.coef_)


def test_joint_fit_template_is_fitted_once_on_one_feature(monkeypatch):
    shapes, original_fit = [], LinearSVC.fit

    def record_shape(self, X, y):
        shapes.append(X.shape)
        return original_fit(self, X, y)

    monkeypatch.setattr(LinearSVC, "fit", record_shape)
    OneVsRestClassifier(LinearSVC(), fit_method="joint").fit(X, y)
    assert shapes == [(2, 1)]


def test_joint_fit_binary_models_share_no_memory():
    model = OneVsRestClassifier(LinearSVC(), fit_method="joint").fit(X, y)
    first_estimator, second_estimator, _ = model.estimators_
    for name in ("coef_", "intercept_", "classes_"):
        assert not np.shares_memory(
            getattr(first_estimator, name), getattr(second_estimator, name)
        )


@pytest.mark.parametrize("cls", [LogisticRegression, LinearSVC, RidgeClassifier])
def test_joint_fit_interrupt_stops_worker_within_block(cls, monkeypatch):
    caller_thread_id, started_event, results = (
        threading.get_ident(),
        threading.Event(),
        [],
    )
    solve = NewtonSolver.solve

    def solve_after_interrupt(self):
        if threading.get_ident() == caller_thread_id:
            assert started_event.wait(30)
            raise KeyboardInterrupt
        started_event.set()
        while not thread_pool._worker_state.job.is_cancelled:
            time.sleep(0.001)
        results.append(solve(self))

    monkeypatch.setattr(base, "get_max_threads", lambda n_jobs: 2)
    monkeypatch.setattr(NewtonSolver, "solve", solve_after_interrupt)
    with pytest.raises(KeyboardInterrupt):
        OneVsRestClassifier(cls(), fit_method="joint").fit(X, np.arange(30))
    assert results == []


def test_joint_fit_max_iter_reached_warns():
    model = OneVsRestClassifier(LogisticRegression(max_iter=1), fit_method="joint")
    with pytest.warns(ConvergenceWarning, match="label 0. Increase max_iter=1"):
        model.fit(*make_multiclass_data())


@pytest.mark.parametrize("cls", [LogisticRegression, LinearSVC, RidgeClassifier])
def test_joint_fit_duplicate_csr_entries_are_summed_in_copy(cls):
    X_canonical, X_with_duplicates = sp.csr_array(X), LAYOUTS["CSR with duplicates"](X)
    model = OneVsRestClassifier(cls(), fit_method="joint")
    expected = stack_weights(model.fit(X_canonical, y))
    assert_array_equal(stack_weights(model.fit(X_with_duplicates, y)), expected)
    assert X_with_duplicates.nnz == 2 * X_canonical.nnz


@pytest.mark.parametrize(
    ("estimator", "fit_method"),
    [
        (LogisticRegression(), "joint"),
        (RidgeClassifier(), "joint"),
        (LinearSVC(), "joint"),
        (LinearSVC(random_state=0), "hard_negatives"),
    ],
)
def test_fit_strided_csr_arrays_match_contiguous(estimator, fit_method):
    X, y = sp.random(300, 50, 0.1, "csr", random_state=0), np.arange(300) % 20
    model = OneVsRestClassifier(estimator, fit_method=fit_method)
    expected = model.fit(X, y).decision_function(X)
    for name in "data", "indices", "indptr":
        X_strided = X.copy()
        setattr(X_strided, name, np.repeat(getattr(X, name), 2)[::2])
        actual = model.fit(X_strided, y).decision_function(X_strided)
        assert_allclose(actual, expected, err_msg=name)
