"""Estimators whose objective the joint solver does not support are rejected."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.svm import LinearSVC

from ovx import OneVsRestClassifier
from tests.helpers import make_logistic_regression, make_multiclass_data


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SGDClassifier(), "SGDClassifier"),
        (LinearSVC(loss="hinge"), "loss='hinge'"),
        (LinearSVC(penalty="l1"), "penalty='l1'"),
        (LogisticRegression(l1_ratio=0.5, solver="saga"), "l1_ratio"),
        (make_logistic_regression(np.inf), "C=inf"),
        (RidgeClassifier(positive=True), "positive"),
        (RidgeClassifier(alpha=0), "alpha=0"),
        (LinearSVC(class_weight={0: -1}), "class_weight={0: -1}"),
        (LinearSVC(class_weight={0: 0, 1: 0}), "class_weight"),
        (type("LinearSVC", (LinearSVC,), {"__module__": "my"})(), "my.LinearSVC"),
    ],
)
def test_joint_fit_unsupported_estimator_raises(estimator, message):
    with pytest.raises(ValueError, match=message):
        OneVsRestClassifier(estimator, fit_method="joint").fit(*make_multiclass_data())
