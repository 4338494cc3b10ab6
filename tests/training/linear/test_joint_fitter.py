"""`fit_method="joint"` minimizes the same objective as the base estimator's `fit`."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC

from ovx import (
    ConstantModel,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from ovx._utils.constant_model import get_first_nonconstant
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    META_ESTIMATORS,
    make_logistic_regression,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)
from tests.training.helpers import stack_weights
from tests.training.linear.reference import SOLVER_WARNING_FILTERS

pytestmark = [
    *SOLVER_WARNING_FILTERS,
    pytest.mark.filterwarnings("ignore:(lbfgs|Liblinear) failed to converge"),
]
LINEAR_CLASSES = [LogisticRegression, LinearSVC, RidgeClassifier]
X_IRIS, Y_IRIS = load_iris(return_X_y=True)


def fit_to_high_precision(meta_estimator, estimator, container, fit_method):
    """Return the fitted model and X."""
    # The 21 pairs of 7 classes fill more than one block.
    n_classes = 4 if meta_estimator is OutputCodeClassifier else 7
    X, y = make_multiclass_data(n_classes, 150, 19)
    X = container(np.where(abs(X) > 1, X + 1, 0))
    weights = np.random.default_rng(0).integers(4, size=150) / 2
    estimator = clone(estimator).set_params(tol=1e-10, max_iter=5000)
    model = make_seeded_classifier(meta_estimator, estimator, fit_method=fit_method)
    return model.fit(X, y, sample_weight=weights), X


@cache
def fit_reference(meta_estimator, estimator, container):
    """Return the `fit_method="each"` model, cached across instruction sets."""
    return fit_to_high_precision(meta_estimator, estimator, container, "each")[0]


@pytest.mark.parametrize(
    "estimator",
    [
        make_logistic_regression(0.3),
        LogisticRegression(solver="liblinear", intercept_scaling=0.2),
        LogisticRegression(fit_intercept=False, class_weight="balanced"),
        LinearSVC(C=0.2, dual=False, class_weight={1: 3}),
        LinearSVC(intercept_scaling=3, dual=False),
        RidgeClassifier(alpha=30, class_weight="balanced"),
        RidgeClassifier(fit_intercept=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_joint_fit_small_tol_matches_clone_fit(
    instruction_set, meta_estimator, container, estimator
):
    reference = fit_reference(meta_estimator, estimator, container)
    model, X = fit_to_high_precision(meta_estimator, estimator, container, "joint")
    assert_allclose(stack_weights(model), stack_weights(reference), atol=5e-4)
    actual, expected = (
        get_first_nonconstant(m.estimators_) for m in (model, reference)
    )
    assert vars(actual).keys() == vars(expected).keys()
    assert actual.get_params() == expected.get_params()
    assert_array_equal(actual.classes_, expected.classes_)
    assert_array_equal(actual.predict(X), expected.predict(X))


def compute_objectives(model, X, Y):
    margins = (X @ model.coef_.T.astype(float) + model.intercept_) * (2 * Y - 1)
    estimator = model.estimator
    penalty = (model.coef_.astype(float) ** 2).sum(axis=1) / 2
    if isinstance(estimator, LogisticRegression):
        C = 1 / estimator.alpha if hasattr(estimator, "alpha") else estimator.C
        return penalty + C * np.logaddexp(0, -margins).sum(axis=0)
    if isinstance(estimator, RidgeClassifier):
        return penalty + ((1 - margins) ** 2).sum(axis=0) / 2
    return penalty + model.intercept_**2 / 2 + (np.maximum(0, 1 - margins) ** 2).sum(0)


@pytest.mark.parametrize(
    "estimator",
    [
        make_logistic_regression(1),
        make_logistic_regression(1e4),
        LinearSVC(),
        RidgeClassifier(),
    ],
)
@pytest.mark.parametrize(
    "scale", [1, 1e-3, np.logspace(-2, 3, 40)], ids=["1", "tiny", "mixed"]
)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_joint_fit_default_tol_objective_is_no_worse(estimator, scale, container):
    X, Y = make_multilabel_data(20, 300, 40)
    X = container((X + 3) * scale)
    labels = [0, 7, 15, 19]  # These labels cover both solver blocks.
    joint_model = OneVsRestClassifier(estimator, fit_method="joint").fit(X, Y)
    reference = OneVsRestClassifier(estimator).fit(X, Y[:, labels])
    expected = compute_objectives(reference, X, Y[:, labels])
    assert (
        compute_objectives(joint_model, X, Y)[labels] <= expected * (1 + 1e-4)
    ).all()


def test_joint_fit_any_n_jobs_gives_same_weights():
    X, Y = make_multilabel_data(40)
    serial_model, parallel_model = (
        OneVsRestClassifier(LinearSVC(), fit_method="joint", n_jobs=n_jobs).fit(X, Y)
        for n_jobs in (1, 2)
    )
    assert_array_equal(stack_weights(parallel_model), stack_weights(serial_model))


@pytest.mark.parametrize("outlier", [9_999_999, -1e10, 1e13])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_joint_fit_outlier_row_does_not_stop_early(container, outlier):
    X = X_IRIS.copy()
    X[7] = outlier
    model = OneVsRestClassifier(LogisticRegression(), fit_method="joint")
    assert model.fit(container(X), Y_IRIS).score(X, Y_IRIS) > 0.9


@pytest.mark.parametrize(
    "estimator",
    [make_logistic_regression(1e-9), LinearSVC(C=1e-9), RidgeClassifier(1e9)],
)
def test_joint_fit_strong_regularization_preserves_ranking(estimator):
    X, y = X_IRIS[:100], Y_IRIS[:100]
    model = OneVsRestClassifier(estimator, fit_method="joint").fit(X, y)
    scores = model.decision_function(X)
    assert scores[:50].max() < scores[50:].min()


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 2}])
@pytest.mark.parametrize("cls", LINEAR_CLASSES)
@pytest.mark.parametrize(
    ("meta_estimator", "expected_values"),
    [(OneVsRestClassifier, [0, ..., ...]), (OneVsOneClassifier, [1, 1, ...])],
)
def test_joint_fit_zero_weight_class_gives_constant_models(
    meta_estimator, expected_values, cls, class_weight
):
    model = meta_estimator(cls(class_weight=class_weight), fit_method="joint")
    model.fit(X_IRIS, Y_IRIS, sample_weight=(Y_IRIS > 0) * 1.0)
    assert [
        getattr(binary_model, "value", ...) for binary_model in model.estimators_
    ] == expected_values
    assert np.isfinite(stack_weights(model)).all()
    assert set(model.predict(X_IRIS)) == {1, 2}


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("cls", LINEAR_CLASSES)
def test_joint_fit_zero_in_base_class_weight_gives_constant_models(cls):
    model = OneVsRestClassifier(cls(class_weight={0: 0}), fit_method="joint")
    for binary_model in model.fit(*make_multiclass_data()).estimators_:
        assert isinstance(binary_model, ConstantModel)
        assert binary_model.value == 1
