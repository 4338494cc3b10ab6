"""Pairwise coupling, label ranking and thresholds, against NumPy implementations."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import ovx
from benchmarks.baselines.vectorized import (
    apply_sigmoid,
    build_chunked_call,
    couple_probabilities,
    tally_votes,
)
from benchmarks.comparison import has_close_scores, has_same_labels
from benchmarks.harness import Case
from benchmarks.workloads import stack_weights
from tests.reference.models import make_linear_model

GROUP = "coupling, label ranking and thresholds"


def _make_case(name, ovx_call, numpy_call, comparator):
    return Case(GROUP, name, ovx_call, {"NumPy": numpy_call}, comparator=comparator)


def _fit_one_vs_one(X, y, **options):
    """Return the fitted model, its weights (one column per model) and intercepts."""
    model = ovx.OneVsOneClassifier(LogisticRegression(), fit_method="joint", **options)
    weights, intercepts = stack_weights(model.fit(X, y).estimators_)
    return model, weights.T, intercepts


def _has_same_label_order(actual, expected):
    return all(
        [label for label, _ in actual_row] == [label for label, _ in expected_row]
        for actual_row, expected_row in zip(actual, expected, strict=True)
    )


def iter_cases(datasets, is_selected):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 40))
    X_train = X[:2000]
    scores = X_train @ rng.normal(size=(40, 26)) + 3 * rng.normal(size=(2000, 26))
    if is_selected(GROUP, name := "coupled predict_proba, 26 classes"):
        y = scores.argmax(axis=1)
        model, weights, intercepts = _fit_one_vs_one(X_train, y, combine="coupling")

        def predict_proba(rows):
            return couple_probabilities(apply_sigmoid(rows @ weights + intercepts))

        numpy_call = build_chunked_call(predict_proba, X, 700)
        comparator = partial(has_close_scores, tolerance=1e-9)
        yield _make_case(name, partial(model.predict_proba, X), numpy_call, comparator)
    if is_selected(GROUP, name := "multilabel one-vs-one predict, 26 labels"):
        model, weights, intercepts = _fit_one_vs_one(X_train, scores > 6)

        def predict_by_ranking(rows):
            votes = tally_votes(rows @ weights + intercepts).round()
            return votes[:, 1:] > votes[:, :1]

        numpy_call = build_chunked_call(predict_by_ranking, X, len(intercepts))
        yield _make_case(name, partial(model.predict, X), numpy_call, has_same_labels)
    weights, intercepts = rng.normal(size=(40, 200)) / 6, np.full(200, -3.0)
    model = ovx.from_sklearn(make_linear_model("labels", weights.T, intercepts))
    model.threshold = thresholds = rng.uniform(0.2, 0.6, 200)
    if is_selected(GROUP, name := "predict with thresholds, 200 labels"):

        def predict_with_thresholds(rows):
            return np.int64(apply_sigmoid(rows @ weights + intercepts) > thresholds)

        numpy_call = build_chunked_call(predict_with_thresholds, X, 200)
        yield _make_case(name, partial(model.predict, X), numpy_call, has_same_labels)
    if is_selected(GROUP, name := "predict_labels, 200 labels"):

        def predict_labels():
            return [
                sorted(
                    (
                        (label, probabilities[label])
                        for label in np.flatnonzero(probabilities > thresholds).tolist()
                    ),
                    key=lambda pair: -pair[1],
                )
                for probabilities in apply_sigmoid(X @ weights + intercepts)
            ]

        ovx_call = partial(ovx.predict_labels, model, X)
        yield _make_case(name, ovx_call, predict_labels, _has_same_label_order)
