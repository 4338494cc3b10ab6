"""The classifiers are drop-in replacements for those in `sklearn.multiclass`."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    META_ESTIMATORS,
    assert_same_predictions,
    assert_scores_close,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_seeded_classifier,
)


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_fit_precomputed_kernel_matches_sklearn(cls):
    X, y = make_multiclass_data()
    kernel = X @ X.T
    actual, expected = (
        m.fit(kernel, y) for m in iter_ovx_and_sklearn(cls, SVC(kernel="precomputed"))
    )
    assert_same_predictions(actual, expected, kernel[:30])
    assert_array_equal(
        cross_val_score(actual, kernel, y, cv=2),
        cross_val_score(expected, kernel, y, cv=2),
    )


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_fit_routed_sample_weight_matches_sklearn(cls):
    X, y = make_multiclass_data()
    weights = np.random.default_rng(0).random(200)
    with sklearn.config_context(enable_metadata_routing=True):
        base_estimator = LogisticRegression().set_fit_request(sample_weight="w")
        actual, expected = (
            m.fit(X, y, w=weights) for m in iter_ovx_and_sklearn(cls, base_estimator)
        )
    assert_same_predictions(actual, expected, X)
    for base_estimator in (LogisticRegression(), make_pipeline(LogisticRegression())):
        unrouted_model = make_seeded_classifier(cls, base_estimator).fit(
            X, y, sample_weight=list(weights)
        )
        assert_same_predictions(unrouted_model, expected, X)


def test_one_vs_rest_inside_meta_estimators_matches_sklearn():
    X, y = make_multiclass_data()
    results = []
    for model in iter_ovx_and_sklearn(
        ovx.OneVsRestClassifier, LinearSVC(random_state=0)
    ):
        search = GridSearchCV(model, {"estimator__C": [1e-4, 1]}, cv=2)
        outer_estimators = (
            search,
            CalibratedClassifierCV(model, cv=2),
            StackingClassifier([("m", model)], cv=2),
        )
        results.append(
            [estimator.fit(X, y).predict(X) for estimator in outer_estimators]
        )
    assert_array_equal(*results)


def test_coef_and_intercept_reproduce_decision_function():
    X, y = make_multiclass_data()
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    assert_scores_close(
        model.decision_function(X), X @ model.coef_.T + model.intercept_
    )
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0
    assert not hasattr(model.set_params(estimator=SVC()).fit(X, y), "coef_")
