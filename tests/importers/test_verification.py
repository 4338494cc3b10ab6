"""Tests of the check of each imported model against its estimator's Python methods."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import calibration, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    IGNORE_CONVERGENCE,
    assert_same_predictions,
    make_logistic_regression,
    make_multiclass_data,
)

X, y = make_multiclass_data(3, n_features=30)
X = abs(X) * 100  # At this scale, training rows saturate every activation.


@pytest.mark.parametrize("loss", ["modified_huber", "log_loss", "hinge"])
def test_verification_calibrated_sgd_matches_installed_sklearn(loss):
    X, y = load_digits(n_class=4, return_X_y=True)
    estimator = CalibratedClassifierCV(SGDClassifier(loss, random_state=0), cv=2)
    reference = multiclass.OneVsRestClassifier(estimator).fit(X[:400], y[:400])
    assert_same_predictions(ovx.from_sklearn(reference), reference, X[400:])


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize(
    ("estimator", "patched_class", "method"),
    [
        (LogisticRegression(), LogisticRegression, "predict_proba"),
        (SGDClassifier("modified_huber"), SGDClassifier, "predict_proba"),
        (LinearSVC(), LinearSVC, "decision_function"),
        (LinearRegression(), LinearRegression, "predict"),
        (MultinomialNB(), MultinomialNB, "predict_proba"),
        (BernoulliNB(binarize=150), BernoulliNB, "predict_proba"),
        (SVC(), SVC, "decision_function"),
        (make_pipeline(StandardScaler(), LinearSVC()), StandardScaler, "transform"),
        (
            CalibratedClassifierCV(LinearSVC()),
            calibration._SigmoidCalibration,
            "predict",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_verification_changed_library_method_falls_back(
    estimator, patched_class, method, monkeypatch
):
    reference = multiclass.OneVsRestClassifier(estimator).fit(X, np.c_[y == 0, y == 1])
    assert ovx.describe(ovx.from_sklearn(reference)).reason is None
    original_method = getattr(patched_class, method)

    def square_output(*args, **kwargs):
        """Change all outputs except saturated probabilities."""
        return original_method(*args, **kwargs) ** 2

    monkeypatch.setattr(patched_class, method, square_output)
    model = ovx.from_sklearn(reference)
    assert "differs from the scores of its weights" in ovx.describe(model).reason
    for name in ("predict_proba", "decision_function"):
        if hasattr(reference, name):
            assert_allclose(getattr(model, name)(X), getattr(reference, name)(X))


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("seed", range(12))
def test_verification_ill_conditioned_model_does_not_fall_back(seed):
    rng = np.random.default_rng(seed)
    X_train = abs(X + rng.choice([0, 1e7])) * 10.0 ** rng.integers(-6, 6, X.shape[1])
    X_train *= rng.random(X.shape[1]) < 0.8
    X_train = X_train.astype(rng.choice(["f4", "f8"]))
    is_dense = bool(seed % 2)
    if not is_dense:
        X_train = sp.csr_array(X_train)
    for estimator in (
        make_logistic_regression(10.0 ** rng.integers(-9, 5)),
        SGDClassifier("modified_huber", random_state=0),
        MultinomialNB(),
        BernoulliNB(),
        SVC(),
        make_pipeline(StandardScaler(with_mean=is_dense), LinearSVC()),
    ):
        model = ovx.OneVsRestClassifier(estimator).fit(X_train, y)
        assert ovx.describe(model).reason is None
