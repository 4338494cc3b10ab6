"""`fit_method="hard_negatives"` approximates the exact SVM on any sparse input."""

import _thread
import threading
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from ovx._kernels.dispatch import FLOAT32, get_solver_module
from ovx._training.linear import base
from ovx._training.linear.hard_negative_fitter import HardNegativeFitter, _MiningIndex
from ovx._training.linear.joint_fitter import JointLinearFitter
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    LAYOUTS,
    make_multiclass_data,
    make_sparse_topic_data,
)

X, Y = make_sparse_topic_data(n_rows=4000, n_labels=120)
X, Y, X_TEST, Y_TEST = X[:3000], Y[:3000, :24], X[3000:], Y[3000:, :24]
SCALERS = {
    "unit": lambda X: X,
    "large": lambda X: 6 * X,
    "small": lambda X: 0.4 * X,
    "uneven": lambda X: sp.diags(np.exp(np.sin(np.arange(X.shape[0])))) @ X,
    "binary": lambda X: X.sign(),
    "signed": lambda X: X @ sp.diags((-1.0) ** np.arange(X.shape[1])),
}


def make_svm(fit_method="hard_negatives", n_jobs=None, **params):
    return OneVsRestClassifier(
        LinearSVC(**params), fit_method=fit_method, n_jobs=n_jobs
    )


@cache
def fit_exact_svm(scaler):
    return make_svm("joint").fit(SCALERS[scaler](X), Y)


@pytest.fixture(scope="module")
def default_coef():
    return make_svm(n_jobs=1).fit(X, Y).coef_


@pytest.fixture
def fallback_labels(monkeypatch):
    """Record the label indices that `HardNegativeFitter` passes to the joint solver."""
    labels, solve = [], JointLinearFitter.__call__

    def record_labels(fitter, batch):
        labels.extend(batch if isinstance(fitter, HardNegativeFitter) else ())
        return solve(fitter, batch)

    monkeypatch.setattr(JointLinearFitter, "__call__", record_labels)
    return labels


def compute_objectives(model, X, weights=1):
    losses = np.maximum(0, 1 - (2 * Y.toarray() - 1) * model.decision_function(X))
    squared_norms = (model.coef_**2).sum(axis=1) + model.intercept_**2
    return squared_norms / 2 + model.estimator.C * (weights * losses**2).sum(axis=0)


@pytest.mark.parametrize("scaler", SCALERS)
def test_fit_any_scale_is_near_minimum(instruction_set, fallback_labels, scaler):
    X_train, X_test = SCALERS[scaler](X), SCALERS[scaler](X_TEST)
    model, exact_model = make_svm().fit(X_train, Y), fit_exact_svm(scaler)
    assert len(fallback_labels) < 4
    ratios = compute_objectives(model, X_train) / compute_objectives(
        exact_model, X_train
    )
    assert ratios.min() > 0.999 and np.median(ratios) < 1.3
    actual_f1, exact_f1 = (
        f1_score(Y_TEST, m.predict(X_test), average="micro")
        for m in (model, exact_model)
    )
    assert actual_f1 > exact_f1 - 0.02


@pytest.mark.parametrize(
    ("parameter", "n_columns"), [("sample_weight", 1), ("label_weight", 24)]
)
def test_fit_row_weights_is_near_weighted_minimum(parameter, n_columns):
    weights = np.random.default_rng(0).choice([0, 0.2, 5], (3000, n_columns))
    kwargs = {parameter: weights.squeeze()}
    model, exact_model = (
        make_svm().fit(X, Y, **kwargs),
        make_svm("joint").fit(X, Y, **kwargs),
    )
    actual, expected = (compute_objectives(m, X, weights) for m in (model, exact_model))
    assert np.median(actual / expected) < 1.3
    Y_masked = np.where(weights > 0, Y.toarray(), 0)
    assert_array_equal(make_svm().fit(X, Y_masked, **kwargs).coef_, model.coef_)


@pytest.mark.parametrize(
    "params",
    [
        {"class_weight": "balanced"},
        {"class_weight": {1: 0.2}},
        {"C": 0.1, "intercept_scaling": 5},
    ],
)
def test_fit_objective_parameters_approach_exact_coef(params, default_coef):
    model, exact_model = (
        make_svm(**params).fit(X, Y),
        make_svm("joint", **params).fit(X, Y),
    )
    error = np.linalg.norm(model.coef_ - exact_model.coef_)
    assert error < 0.7 * np.linalg.norm(default_coef - exact_model.coef_)


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
def test_fit_frequent_and_constant_labels_match_joint_fit(fallback_labels):
    frequent_label, rare_labels = Y.toarray().any(axis=1), Y[:, :2].toarray()
    labels = np.c_[
        frequent_label, ~frequent_label, np.zeros(3000), np.ones(3000), rare_labels
    ]
    model = make_svm().fit(X, labels)
    assert fallback_labels == [0, 1, 3]
    expected = make_svm("joint").fit(X, labels).decision_function(X)
    assert_allclose(model.decision_function(X)[:, :4], expected[:, :4], atol=0.02)


@pytest.mark.parametrize(
    "params", [{"C": 1e-4, "class_weight": "balanced"}, {"C": 0.01}]
)
def test_fit_small_c_gives_comparable_scores_across_solvers(fallback_labels, params):
    X, Y = make_sparse_topic_data(n_rows=3000, n_labels=90)
    y = Y.indices % 70  # Classes 0 to 19 get twice as many rows.
    model, exact_model = (
        make_svm(**params).fit(X, y),
        make_svm("joint", **params).fit(X, y),
    )
    assert len(fallback_labels) == 20
    assert model.score(X, y) == pytest.approx(exact_model.score(X, y), abs=0.03)


def test_fit_centered_features_match_exact_intercept(fallback_labels):
    X, y = make_multiclass_data(100, 1500, 20, cluster_std=0.7)
    X = sp.csr_array(X - X.mean(axis=0))
    model, exact_model = make_svm().fit(X, y), make_svm("joint").fit(X, y)
    assert not fallback_labels and np.median(exact_model.intercept_) < -1.5
    assert np.median(abs(model.intercept_ - exact_model.intercept_)) < 0.1


@pytest.mark.parametrize("weight", [1e-50, 1e39])
def test_fit_weights_outside_float32_fall_back_to_joint_solver(fallback_labels, weight):
    model = make_svm(C=1 / weight).fit(X, Y, label_weight=np.full(Y.shape, weight))
    assert len(fallback_labels) == 24
    assert_allclose(model.coef_, fit_exact_svm("unit").coef_, atol=0.02)


def test_fit_unconverged_descent_falls_back_to_joint_solver(fallback_labels):
    X_ill_conditioned = 100 * X[:, :30]  # The rows are correlated, with large norms.
    with pytest.warns(ConvergenceWarning, match="hard negatives did not converge"):
        make_svm(max_iter=1).fit(X_ill_conditioned, Y)
    assert len(fallback_labels) == 24


def test_fit_multiclass_target_agrees_with_joint_fit():
    y = Y.toarray().argmax(axis=1)
    model, exact_model = make_svm().fit(X, y), make_svm("joint").fit(X, y)
    assert np.mean(model.predict(X_TEST) == exact_model.predict(X_TEST)) > 0.95
    assert type(model.estimators_[1]) is LinearSVC


def test_fit_same_seed_is_independent_of_threads_and_label_order(
    default_coef, monkeypatch
):
    monkeypatch.setattr(base, "get_max_threads", lambda n_jobs: 4)
    assert_array_equal(make_svm().fit(X, Y).coef_, default_coef)
    assert_array_equal(make_svm().fit(X, Y[:, ::-1]).coef_[::-1], default_coef)
    assert not np.array_equal(make_svm(random_state=1).fit(X, Y).coef_, default_coef)


def test_fit_any_sparse_layout_gives_same_coef_and_leaves_x_unchanged():
    X_float32 = X[:1000].astype(np.float32)
    X_dense, labels = X_float32.toarray(), Y[:1000, :3]
    expected = make_svm().fit(X_float32, labels).coef_
    for layout in "unsorted CSR", "CSR with duplicates", "int64 CSR", "CSC":
        matrix = LAYOUTS[layout](X_dense)
        original_arrays = matrix.data.copy(), matrix.indices.copy()
        assert_array_equal(make_svm().fit(matrix, labels).coef_, expected, layout)
        np.testing.assert_equal((matrix.data, matrix.indices), original_arrays, layout)


def test_fit_all_zero_x_learns_intercepts():
    model = make_svm().fit(sp.csr_array(X.shape), Y)
    assert_allclose(model.intercept_, 2 * Y.toarray().mean(axis=0) - 1, atol=0.01)


def test_sort_by_magnitude_any_density_orders_each_row(instruction_set):
    rng, densities = np.random.default_rng(0), np.linspace(0, 1, 9)[:, None]
    X_dense = (rng.normal(size=(9, 70)) * (rng.random((9, 70)) < densities)).astype(
        FLOAT32
    )
    matrix, module = sp.csr_array(X_dense), get_solver_module(FLOAT32)
    module.sort_by_magnitude(module.CheckedCsrMatrix(matrix), 0, 9)
    assert_array_equal(matrix.toarray(), X_dense)
    for row in np.split(matrix.data, matrix.indptr):
        assert (np.diff(abs(row)) <= 0).all()


def test_descend_keyboard_interrupt_stops_kernel():
    weights = np.ones(3000, FLOAT32)
    index = _MiningIndex.from_matrix(X, weights, 0, 1)
    solver = get_solver_module(FLOAT32).HardNegativeSolver(index, weights, 1, lambda: 0)
    solver.start_problem(np.arange(3000), 1, 1, 0)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        solver.run_descent(-1, 10**6)


def test_fit_verbose_reports_progress(capsys):
    make_svm().set_params(verbose=1).fit(X, Y)
    assert "24/24" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_svm(penalty="l1"), "penalty='l1'"),
        (make_svm(tol=1e-6), "tol=1e-06"),
        (make_svm(loss="hinge"), "loss='hinge'"),
        (make_svm(fit_intercept=False), "fit_intercept=False"),
        (make_svm(multi_class="crammer_singer"), "multi_class="),
        (make_svm().set_params(estimator=LogisticRegression()), "LogisticRegression"),
        (OneVsOneClassifier(LinearSVC(), fit_method="hard_negatives"), "'fit_method'"),
    ],
)
def test_fit_unsupported_parameter_raises(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_fit_dense_x_raises():
    with pytest.raises(ValueError, match="dense X"):
        make_svm().fit(*make_multiclass_data())
