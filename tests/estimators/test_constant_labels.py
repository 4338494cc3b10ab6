"""Tests of labels that are always negative or always positive in training."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx import OneVsRestClassifier
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    X_1D,
    Y_BINARY,
    make_logistic_regression,
    make_multilabel_data,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
X, Y_NONCONSTANT = make_multilabel_data(3)
Y = np.c_[0 * Y_NONCONSTANT[:, 0], Y_NONCONSTANT, 0 * Y_NONCONSTANT[:, 0] + 1]
BASE_ESTIMATORS = [
    LogisticRegression(),
    LinearSVC(),
    SVC(kernel="poly"),
    LinearRegression(),
    GaussianNB(),
    DecisionTreeClassifier(),
    CalibratedClassifierCV(LinearSVC(), cv=2),
    GradientBoostingClassifier(n_estimators=3, learning_rate=400),
]


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("scale", [1, 1e9])
def test_predict_top_k_constant_labels_rank_first_and_last_with_fixed_scores(
    base_estimator, scale
):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, Y)
    for method, extreme_scores in (
        ("decision_function", [10, -10]),
        ("predict_proba", [1, 0]),
    ):
        if hasattr(model, method):
            labels, scores = ovx.predict_top_k(model, X * scale, 5, method)
            assert_array_equal(labels[:, [0, -1]], [[4, 0]] * len(X))
            assert_array_equal(scores[:, [0, -1]], [extreme_scores] * len(X))
            assert_array_equal(
                getattr(model, method)(X * scale)[:, [4, 0]], [extreme_scores] * len(X)
            )


def test_coef_with_constant_labels_reproduces_decision_function():
    model = ovx.OneVsRestClassifier(LinearSVC()).fit(X, Y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X))
    assert_array_equal(model.estimators_[0].decision_function(X[:2]), [-10, -10])


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
def test_predict_always_negative_label_is_below_every_threshold(base_estimator):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, Y)
    low_threshold, high_threshold = (
        (0, 0.999) if hasattr(model, "predict_proba") else (-1e6, 1e6)
    )
    for threshold in (-np.inf, low_threshold, high_threshold):
        predictions = model.set_params(threshold=threshold).predict(X)
        assert_array_equal(predictions[:, [0, 4]], [[0, 1]] * len(X))
        assert all(0 not in dict(row) for row in ovx.predict_labels(model, X))
    assert not model.set_params(threshold=np.inf).predict(X).any()


def test_stacking_on_scores_with_constant_label_keeps_f1():
    # The last label is constant in the training rows of the first fold.
    target = np.c_[Y_NONCONSTANT, np.arange(len(X)) == 0]
    f1_by_module = {}
    for module in (ovx, multiclass):
        base_model = module.OneVsRestClassifier(LinearSVC())
        cv_scores = cross_val_predict(
            base_model, X, target, cv=3, method="decision_function"
        )
        final_model = multiclass.OneVsRestClassifier(LogisticRegression()).fit(
            cv_scores, target
        )
        predictions = final_model.predict(
            base_model.fit(X, target).decision_function(X)
        )
        f1_by_module[module] = f1_score(target, predictions, average="micro")
    assert f1_by_module[ovx] > f1_by_module[multiclass] - 0.02 > 0.7


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("shift", [0, -30])
def test_tune_thresholds_constant_scores_are_ignored(average, shift):
    scores = ovx.OneVsRestClassifier(LinearSVC()).fit(X, Y).decision_function(X)
    scores[:, 1:4] += shift
    y_true = np.c_[Y_NONCONSTANT[:, 0], Y_NONCONSTANT, Y_NONCONSTANT[:, 1]]
    thresholds = ovx.tune_thresholds(y_true, scores, average)
    assert_array_equal(
        thresholds[1:4], ovx.tune_thresholds(Y_NONCONSTANT, scores[:, 1:4], average)
    )
    assert (abs(thresholds - shift) < 1).all()


@pytest.mark.parametrize("base_estimator", [LogisticRegression(), GaussianNB()])
def test_predict_proba_with_one_class_returns_two_columns(base_estimator):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, ["only"] * len(X))
    assert_array_equal(model.predict_proba(X[:2]), [[1, 0], [1, 0]])
    assert model.predict(X[:2]).tolist() == ["only"] * 2
    labels, scores = ovx.predict_top_k(model, X[:1], 1)
    assert (labels.tolist(), scores.tolist()) == ([["only"]], [[1]])


def test_fit_constant_label_does_not_affect_other_labels():
    Y = np.c_[0 * Y_BINARY, Y_BINARY]
    model = OneVsRestClassifier(make_logistic_regression(0.1)).fit(X_1D, Y)
    assert_array_equal(model.predict(X_1D), Y)
    model = OneVsRestClassifier(DecisionTreeClassifier()).fit(X_1D, Y)
    assert not hasattr(model, "decision_function")
    assert_array_equal(model.predict(X_1D), Y)


@pytest.mark.parametrize(
    "base_estimator",
    [
        LogisticRegression(),
        SVC(),
        MultinomialNB(),
        DecisionTreeClassifier(),
        LinearRegression(),
    ],
)
def test_constant_labels_keep_rank_and_prediction_after_tuning(base_estimator):
    Y = np.c_[0 * Y_BINARY, Y_BINARY, [0, 0, 0, 0, 1, 1], 0 * Y_BINARY + 1]
    model = OneVsRestClassifier(base_estimator).fit(X_1D, Y)
    labels, scores = ovx.predict_top_k(model, X_1D, 4)
    assert (labels[:, 0] == 3).all() and (labels[:, -1] == 0).all()
    assert np.isfinite(scores).all()
    scores_by_label = np.take_along_axis(scores, labels.argsort(), axis=1)
    for average in ("micro", "macro"):
        model.threshold = ovx.tune_thresholds(np.ones_like(Y), scores_by_label, average)
        assert_array_equal(model.predict(X_1D)[:, [0, 3]], [[0, 1]] * 6)


@pytest.mark.parametrize(
    ("positive_score", "negative_score"), [(10, 5), (-5, -10), (10, -10)]
)
def test_tune_thresholds_nonconstant_scores_of_ten_are_used(
    positive_score, negative_score
):
    """A score of 10 or -10 does not imply that the model is constant."""
    Y = make_multilabel_data(4)[1]
    thresholds = ovx.tune_thresholds(Y, np.where(Y, positive_score, negative_score))
    assert_array_equal(thresholds, (positive_score + negative_score) / 2)
