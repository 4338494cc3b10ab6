"""Tests of `ovx.from_sklearn` and `ovx.to_sklearn`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    META_ESTIMATORS,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_multilabel_data,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
X, Y = make_multilabel_data()
DOCUMENTS = [" ".join(f"w{j}" for j in np.flatnonzero(row > 0)) + " end" for row in X]


@pytest.mark.parametrize(
    ("estimator", "X_input"),
    [
        (SVC(), X),
        (LinearSVC(), pd.DataFrame(X, columns=list("abcdefg"))),
        (LogisticRegression(), X.astype(np.float32)),
        (LinearRegression(), X),
        (DecisionTreeClassifier(max_depth=2), X),
        (HistGradientBoostingClassifier(max_iter=3), np.where(X > 2, np.nan, X)),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), DOCUMENTS),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("first_label_value", [0, 1])
@pytest.mark.usefixtures("single_openmp_thread")
def test_to_sklearn_constant_labels_preserves_outputs(
    estimator, X_input, first_label_value
):
    target = np.c_[
        0 * Y[:, 0] + first_label_value, Y, 0 * Y[:, 0] + 1 - first_label_value
    ]
    ovx_model = ovx.OneVsRestClassifier(estimator).fit(X_input, target)
    sklearn_model = ovx.to_sklearn(ovx_model)
    assert b"ovx" not in pickle.dumps(sklearn_model)
    assert_array_equal(sklearn_model.predict(X_input), ovx_model.predict(X_input))
    for method in ("predict_proba", "decision_function"):
        if hasattr(ovx_model, method):
            expected = getattr(ovx_model, method)(X_input)
            assert_allclose(
                getattr(sklearn_model, method)(X_input), expected, atol=1e-5
            )
    restored_model = ovx.from_sklearn(sklearn_model)
    assert_same_predictions(restored_model, ovx_model, X_input)
    assert ovx.describe(restored_model) == ovx.describe(ovx_model)


@pytest.mark.parametrize(
    ("model", "target", "feature"),
    [
        (
            ovx.OneVsOneClassifier(LinearRegression()),
            make_multiclass_data()[1],
            "regressors",
        ),
        (
            ovx.OneVsOneClassifier(GaussianNB()),
            make_multiclass_data()[1],
            "only probabilities",
        ),
        (
            ovx.OneVsRestClassifier(FixedThresholdClassifier(SVC(), threshold=1)),
            Y,
            "custom decision threshold",
        ),
    ],
)
def test_to_sklearn_incompatible_base_estimator_raises(model, target, feature):
    with pytest.raises(ValueError, match=f"lacks.*{feature}"):
        ovx.to_sklearn(model.fit(X, target))


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_conversion_round_trip_returns_equivalent_independent_copies(meta_estimator):
    X, y = make_multiclass_data()
    sklearn_model = list(iter_ovx_and_sklearn(meta_estimator, LogisticRegression()))[1]
    pipeline = make_pipeline(StandardScaler(), sklearn_model).fit(X, y)
    original_state = pickle.dumps(pipeline)
    ovx_model = ovx.from_sklearn(pipeline)
    assert type(ovx_model[-1]) is meta_estimator
    assert_same_predictions(ovx_model, pipeline, X)
    restored_model = ovx.to_sklearn(ovx_model)
    assert b"ovx" not in pickle.dumps(restored_model)
    for estimator in ovx_model[-1].estimators_:
        estimator.coef_[:] = 0
    assert_same_predictions(restored_model, pipeline, X)
    assert pickle.dumps(pipeline) == original_state


def test_conversion_constant_labels_matches_sklearn_fit():
    X, Y = make_multilabel_data()
    Y[:, 0], Y[:, 2] = 0, 1
    ovx_model, sklearn_model = (
        model.fit(X, Y)
        for model in iter_ovx_and_sklearn(META_ESTIMATORS[0], LogisticRegression())
    )
    assert_same_predictions(ovx.from_sklearn(sklearn_model), ovx_model, X)
    assert_same_predictions(ovx_model, ovx.to_sklearn(ovx_model), X)


@pytest.mark.parametrize(
    ("model", "feature"),
    [
        (
            ovx.OneVsOneClassifier(LogisticRegression(), combine="coupling"),
            "coupling",
        ),
        (
            ovx.OneVsOneClassifier(LogisticRegression()).fit(*make_multilabel_data()),
            "multilabel",
        ),
        (
            ovx.OneVsRestClassifier(LinearSVC(), threshold=1).fit(
                *make_multilabel_data()
            ),
            "threshold",
        ),
        (ovx.MultiLabelBinarizer(sep=","), "sep"),
    ],
)
def test_to_sklearn_unsupported_feature_is_named_in_error(model, feature):
    with pytest.raises(ValueError, match=f"lacks.*{feature}"):
        ovx.to_sklearn(model)
