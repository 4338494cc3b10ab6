"""Tests of the `CalibratedClassifierCV` importer, for each calibration method."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import calibration, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    ReferenceOutputs,
    assert_compiles,
    assert_same_predictions,
    assert_scores_close,
    make_multiclass_data,
)

METHODS = ["sigmoid", "isotonic"]
METHODS += ["temperature"] * hasattr(calibration, "_TemperatureScaling")
parametrize_methods = pytest.mark.parametrize("method", METHODS)
X, y = make_multiclass_data(5, 400, 6, cluster_std=1)
X = abs(X + 1)
BASE_ESTIMATORS = {
    "decision_function": LinearSVC(),
    "both_methods": LogisticRegression(),
    "hard_sigmoid": SGDClassifier("modified_huber", alpha=0.3, random_state=0),
    "predict_proba": MultinomialNB(),
    "kernel": SVC(),
    "scaled_kernel": make_pipeline(StandardScaler(), SVC()),
}
META_ESTIMATORS = {
    "sklearn_ovr": multiclass.OneVsRestClassifier(LinearSVC()),
    "ovr": ovx.OneVsRestClassifier(LogisticRegression()),
    "ovo": ovx.OneVsOneClassifier(LinearSVC()),
}


def get_expected_path(name):
    return "kernel" if "kernel" in name else "linear"


@parametrize_methods
@pytest.mark.parametrize("name", BASE_ESTIMATORS | META_ESTIMATORS)
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("ensemble", [False, True])
def test_calibration_of_classifier_matches_sklearn(method, name, n_classes, ensemble):
    estimator = (BASE_ESTIMATORS | META_ESTIMATORS)[name]
    # Without an ensemble, the number of folds does not affect the imported structure.
    cv = 3 if ensemble else 2
    model = CalibratedClassifierCV(estimator, method=method, cv=cv, ensemble=ensemble)
    model.fit(X[:250], y[:250] % n_classes)
    # Scores of training rows lie exactly on isotonic knots, so use held-out rows.
    assert_compiles(model, get_expected_path(name), X[250:])


@parametrize_methods
@pytest.mark.parametrize("name", BASE_ESTIMATORS)
def test_calibration_inside_one_vs_rest_matches_sklearn(method, name):
    estimator = CalibratedClassifierCV(BASE_ESTIMATORS[name], method=method, cv=2)
    for target in (y % 3, np.c_[y % 2, y > 1]):
        reference = multiclass.OneVsRestClassifier(estimator).fit(X[:200], target[:200])
        model, expected = ovx.from_sklearn(reference), reference.predict_proba(X)
        assert ovx.describe(model).path == get_expected_path(name)
        assert_scores_close(model.predict_proba(X), expected)
        has_no_tie = np.diff(np.sort(expected))[:, -1] > 1e-9
        assert (model.predict(X) == reference.predict(X))[has_no_tie].all()


@cache
def get_float32_reference(method, n_classes):
    X_float32, target = X.astype(np.float32), y % n_classes
    estimator = SGDClassifier(alpha=0.1, random_state=0)
    estimator.fit(X_float32[:99], target[:99])
    model = CalibratedClassifierCV(FrozenEstimator(estimator), method=method)
    model.fit(X_float32[99:250], target[99:250])
    X_test = X_float32[250:]
    return ReferenceOutputs(model, X_test, sp.csr_array(X_test), X[250:])


@parametrize_methods
@pytest.mark.parametrize("n_classes", [2, 5])
def test_calibration_float32_and_sparse_input_matches_sklearn(
    instruction_set, method, n_classes
):
    get_float32_reference(method, n_classes).assert_compiles("linear", tolerance=1e-3)


@parametrize_methods
@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
def test_calibration_constant_labels_have_probability_zero_or_one(method):
    estimator = CalibratedClassifierCV(MultinomialNB(), method=method, cv=2)
    model = ovx.OneVsRestClassifier(estimator).fit(X, np.c_[y < 0, y > 2, y >= 0])
    assert (model.predict_proba(X)[:, [0, 2]] == [0, 1]).all()
    assert (model.predict(X)[:, [0, 2]] == [0, 1]).all()


@pytest.mark.filterwarnings("ignore")
def test_calibration_fold_with_missing_class_falls_back():
    splits = [(np.flatnonzero(y < 4), np.arange(400))]
    model = CalibratedClassifierCV(LinearSVC(), cv=splits).fit(X, y)
    predictor = ovx.compile(model)
    assert "lacks a class" in ovx.describe(predictor).reason
    assert_same_predictions(predictor, model, X)
