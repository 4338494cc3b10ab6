"""Tests of importing meta-estimators with composite or subclassed base estimators."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import assert_same_predictions, make_multiclass_data
from tests.importers.helpers import MetaEstimatorReferences

X, y = make_multiclass_data(4)
SCALED_LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())
SCALED_SVM = make_pipeline(StandardScaler(), LinearSVC())
# Each value is `(base_estimator, expected_path)`.
BASE_ESTIMATORS = {
    "lda": (LinearDiscriminantAnalysis(), "linear"),
    "one_scaler": (SCALED_LOGISTIC, "linear"),
    "two_scalers": (
        make_pipeline(StandardScaler(with_std=False), StandardScaler(), LinearSVC()),
        "linear",
    ),
    "search": (
        GridSearchCV(LogisticRegression(), {"fit_intercept": [False, True]}, cv=2),
        "linear",
    ),
    "calibrated_ensemble": (CalibratedClassifierCV(LinearSVC(), cv=3), "linear"),
    "calibrated": (CalibratedClassifierCV(LinearSVC(), cv=2, ensemble=False), "linear"),
    "calibrated_pipeline": (CalibratedClassifierCV(SCALED_SVM, cv=2), "linear"),
    "calibrated_kernel": (CalibratedClassifierCV(SVC(), cv=2), "kernel"),
    "calibrated_unsupported": (CalibratedClassifierCV(GaussianNB(), cv=2), "generic"),
    "unsupported": (GaussianNB(), "generic"),
}


@pytest.mark.parametrize("name", BASE_ESTIMATORS)
def test_meta_estimator_with_composite_base_estimator_matches_sklearn(name):
    estimator, path = BASE_ESTIMATORS[name]
    MetaEstimatorReferences(estimator, X * 3 + 5, y).assert_imports(path)


def test_meta_estimators_scaled_float32_with_large_mean_keeps_precision():
    X_float32 = (X + 30_000).astype(np.float32)
    references = MetaEstimatorReferences(SCALED_LOGISTIC, X_float32, y)
    references.assert_imports("linear", tolerance=1e-4)


@pytest.mark.parametrize(
    "parent", [LogisticRegression, SVC, LinearDiscriminantAnalysis]
)
def test_base_estimator_falls_back_only_if_response_method_is_overridden(parent):
    class NegatedClassifier(parent):
        def decision_function(self, X):
            return -super().decision_function(X)

    class OverriddenFitClassifier(parent):
        def fit(self, X, y):
            return super().fit(X, y)

    model = ovx.OneVsRestClassifier(NegatedClassifier()).fit(X, y)
    assert "custom prediction methods" in ovx.describe(model).reason
    assert_same_predictions(model, ovx.to_sklearn(model), X)
    model = ovx.OneVsRestClassifier(OverriddenFitClassifier()).fit(X, y)
    assert ovx.describe(model).reason is None
    model.estimators_[3].decision_function = lambda X: np.full(len(X), 1e9)
    assert (model.predict(X) == 3).all()
