"""Tests of `ovx.predict_top_k` and of the ranking in `ovx.predict_labels`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import (
    LABEL_NAMES,
    compute_scores,
    make_multiclass_data,
    make_multilabel_data,
)

BASE_ESTIMATORS = [LogisticRegression(), LinearSVC(), GaussianNB()]


@pytest.mark.parametrize("estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_predict_top_k_pipeline_in_search_matches_scores(estimator, n_classes):
    X, y = make_multiclass_data(n_classes)
    pipeline = make_pipeline(StandardScaler(), ovx.OneVsRestClassifier(estimator))
    search = GridSearchCV(pipeline, {"standardscaler__with_std": [True]}, cv=2)
    labels, scores = ovx.predict_top_k(search.fit(X, y + 10), X, 2)
    assert_array_equal(labels[:, 0], search.predict(X))
    all_scores = compute_scores(search, X)
    if all_scores.ndim == 1:
        all_scores = np.c_[-all_scores, all_scores]
    assert_allclose(scores, np.take_along_axis(all_scores, labels - 10, axis=1))
    for k in (0, n_classes + 1, 1.5):
        with pytest.raises(ValueError, match="k must"):
            ovx.predict_top_k(search, X, k)


@pytest.mark.parametrize("estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("min_labels", [0, 2])
def test_predict_labels_per_label_thresholds_sorts_by_score(estimator, min_labels):
    X, Y = make_multilabel_data()
    thresholds = np.array([0.2, 0.9, 0.5, 0.6, 0.7])
    model = make_pipeline(StandardScaler(), ovx.OneVsRestClassifier(estimator))
    model.fit(X, pd.DataFrame(Y, columns=LABEL_NAMES))
    model.set_params(onevsrestclassifier__threshold=thresholds)
    model = pickle.loads(pickle.dumps(model))
    scores = compute_scores(model, X)
    assert_array_equal(model.predict(X), scores > thresholds)
    assert_array_equal(
        ovx.predict_top_k(model, X, 1)[0][:, 0], np.take(LABEL_NAMES, scores.argmax(1))
    )
    label_lists = ovx.predict_labels(model, X, min_labels)
    for row, actual in zip(scores, label_lists, strict=True):
        order = np.argsort(-row).tolist()
        selected_indices = [j for j in order if row[j] > thresholds[j]]
        n_missing = max(0, min_labels - len(selected_indices))
        selected_indices += [j for j in order if j not in selected_indices][:n_missing]
        assert actual == [
            (LABEL_NAMES[j], row[j]) for j in order if j in selected_indices
        ]


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (GaussianNB(), "_joint_log_likelihood"),
        (DecisionTreeClassifier(), "_validate_X_predict"),
        (KNeighborsClassifier(), "predict_proba"),
        (GradientBoostingClassifier(n_estimators=2), "_raw_predict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize(
    "task", ["multiclass", "binary", "multilabel", "thresholds", "one_vs_one"]
)
def test_ranking_python_fallback_calls_each_estimator_once(
    record_calls, estimator, method, task
):
    """Every response method of `estimator` calls `method` internally."""
    X, Y = make_multilabel_data(3, 60)
    targets = {"multiclass": Y.argmax(1), "one_vs_one": Y.argmax(1), "binary": Y[:, 0]}
    target = targets.get(task, Y)
    if task == "one_vs_one":
        model = ovx.OneVsOneClassifier(estimator)
    else:
        threshold = 0.3 if task == "thresholds" else None
        model = ovx.OneVsRestClassifier(estimator, threshold=threshold)
    # Expose the estimators, so that trees use the Python fallback for small batches.
    assert model.fit(X, target).estimators_
    row_counts = record_calls(type(estimator), method)
    expected = [60] * (1 if task == "binary" else 3)
    ovx.predict_top_k(model, X, 2)
    assert row_counts == expected
    if target is Y:
        ovx.predict_labels(model, X, 1)
        assert row_counts == 2 * expected


def test_predict_top_k_binary_regressor_scores_are_complementary():
    X, y = make_multiclass_data(2)
    model = ovx.OneVsRestClassifier(LinearRegression()).fit(X, y)
    labels, scores = ovx.predict_top_k(model, X, 2)
    positive_scores = model.estimators_[0].predict(X)[:, None]
    assert_allclose(scores, np.where(labels, positive_scores, 1 - positive_scores))


def test_predict_top_k_classifier_without_scores_ranks_prediction_first():
    X, y = make_multiclass_data()
    model = VotingClassifier([("a", GaussianNB()), ("b", LinearSVC())]).fit(X, y)
    labels, scores = ovx.predict_top_k(model, X, 2)
    assert_array_equal(labels[:, 0], model.predict(X))
    assert (scores == [1, 0]).all()
