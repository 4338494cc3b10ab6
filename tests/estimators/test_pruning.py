"""`prune`: dropping small linear weights during `fit`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import (
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import ovx
from ovx import OneVsRestClassifier
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONSTANT_LABELS,
    assert_same_predictions,
    make_sparse_topic_data,
    to_dense,
)

X, Y = make_sparse_topic_data()
SVM = LinearSVC(random_state=0)
PRUNE_THRESHOLD = 0.05


def make_pruned_classifier(base_estimator=SVM, **options):
    return OneVsRestClassifier(base_estimator, **{"prune": PRUNE_THRESHOLD} | options)


def compute_pruned_weights(weights):
    return np.where(abs(weights) >= PRUNE_THRESHOLD, weights, 0).astype(np.float32)


@pytest.mark.parametrize(
    ("base_estimator", "options"),
    [
        (SVM, {}),
        (SVM, {"n_jobs": 2}),
        (SVM, {"fit_method": "joint"}),
        (SVM, {"fit_method": "hard_negatives"}),
        (LogisticRegression(class_weight="balanced"), {"fit_method": "joint"}),
        (RidgeClassifier(), {"fit_method": "joint"}),
        (RidgeClassifier(), {}),
        (Ridge(), {}),
        (SGDClassifier(average=True, random_state=0), {}),
    ],
)
def test_prune_any_linear_estimator_drops_only_weights_below_threshold(
    base_estimator, options
):
    unpruned_model = OneVsRestClassifier(base_estimator, **options).fit(X, Y)
    model = make_pruned_classifier(base_estimator, **options).fit(X, Y)
    assert (model.coef_.format, model.coef_.dtype) == ("csr", np.float32)
    assert_array_equal(
        model.coef_.toarray(), compute_pruned_weights(unpruned_model.coef_)
    )
    assert 0 < model.coef_.nnz < np.count_nonzero(unpruned_model.coef_)
    assert_array_equal(model.intercept_, unpruned_model.intercept_)
    assert ovx.describe(model).path == "pruned linear"
    assert len(pickle.dumps(model)) < 9 * model.coef_.nnz + 8 * X.shape[1] + 5000
    indicator = to_dense(model.predict(X))
    assert_array_equal(
        indicator.T, [estimator.predict(X) > 0.5 for estimator in model.estimators_]
    )


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_pruned_model_compiled_loaded_or_exposed_gives_same_predictions(
    instruction_set, dtype
):
    labels = np.c_[np.zeros(600, int), Y.toarray()]
    model = make_pruned_classifier(LogisticRegression(), fit_method="joint")
    model.fit(X.astype(dtype), labels)
    variants = [
        ovx.compile(model),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(X.astype(dtype), labels),
    ]
    estimator = variants[-1].estimators_[1]
    assert (estimator.coef_.format, estimator.coef_.dtype) == ("csr", np.float64)
    variants.append(pickle.loads(pickle.dumps(variants[-1])))
    assert variants[-1].coef_.dtype == np.float32  # Unpickling repacks the weights.
    for rows in (X.astype(dtype), X[:50].toarray().astype(dtype)):
        for variant in variants:
            assert_same_predictions(model, variant, rows)
    assert_same_predictions(model, ovx.to_sklearn(model), X)


def test_pruned_coef_mutation_updates_scores():
    model = make_pruned_classifier().fit(X, Y)
    initial_products = model.decision_function(X) - model.intercept_
    model.estimators_[2].coef_.data *= 1 / 3
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(
            (estimator.decision_function(X) - estimator.intercept_)[:, 2],
            initial_products[:, 2] / 3,
            atol=1e-12,
        )


def test_prune_tiny_threshold_on_frame_keeps_class_predictions():
    rows = pd.DataFrame(X[:, :60].toarray()).add_prefix("w")
    for y in (Y.toarray()[:, :4].argmax(axis=1), Y[:, [0]].toarray().ravel()):
        for base_estimator in (SVM, LinearDiscriminantAnalysis()):
            model = make_pruned_classifier(base_estimator, prune=1e-9).fit(rows, y)
            assert_array_equal(
                model.predict(rows),
                OneVsRestClassifier(base_estimator).fit(rows, y).predict(rows),
            )
            assert list(model.estimators_[0].feature_names_in_) == list(rows)


def test_prune_above_all_weights_leaves_intercepts():
    with pytest.warns(UserWarning, match="prune=99 changes 100% of the labels"):
        model = make_pruned_classifier(prune=99).fit(X, Y)
    assert_array_equal(model.decision_function(X[:1])[0], model.intercept_)
    assert model.coef_.nnz == model.estimators_[0].coef_.nnz == 0


@pytest.mark.parametrize("fit_method", ["each", "joint"])
def test_prune_too_large_for_feature_scale_warns(fit_method):
    rows, y = load_digits(return_X_y=True)
    model = make_pruned_classifier(RidgeClassifier(), prune=0.1, fit_method=fit_method)
    with pytest.warns(UserWarning, match=r"changes [89]\d% of the classes"):
        model.fit(rows, y)
    assert model.fit(rows / 50, y).score(rows / 50, y) > 0.9


def test_prune_changing_only_ranking_warns():
    with pytest.warns(UserWarning, match="of the correct top-1 labels"):
        model = make_pruned_classifier(LinearSVC(C=0.005), prune=0.1).fit(X, Y)
    assert not model.predict(X).nnz


def test_prune_discriminant_analysis_drops_auxiliary_weight_arrays():
    rows = X[:, :300].toarray()
    model = make_pruned_classifier(LinearDiscriminantAnalysis(), prune=1e-9)
    model.fit(rows, Y[:, :10])
    assert len(pickle.dumps(model)) < 9 * model.coef_.nnz + 10_000


@pytest.mark.parametrize("fit_method", ["each", "joint", "hard_negatives"])
@pytest.mark.parametrize(
    "prune_values",
    [
        (PRUNE_THRESHOLD, PRUNE_THRESHOLD),
        (PRUNE_THRESHOLD, None),
        (None, PRUNE_THRESHOLD),
    ],
)
def test_add_label_with_prune_keeps_existing_weights(fit_method, prune_values):
    model = make_pruned_classifier(prune=prune_values[0], fit_method=fit_method)
    model.fit(X, Y[:, :-1])
    initial_coef = to_dense(model.coef_)
    model.set_params(prune=prune_values[1]).add_label(X, Y[:, -1:])
    assert_array_equal(to_dense(model.coef_)[:-1], initial_coef)
    assert_allclose(
        to_dense(model.coef_)[-1],
        to_dense(clone(model).fit(X, Y).coef_)[-1],
        atol=PRUNE_THRESHOLD + 0.02,
    )
    assert sp.issparse(model.estimators_[-1].coef_) == bool(prune_values[1])
    assert_allclose(
        model.decision_function(X),
        X @ to_dense(model.coef_).T + model.intercept_,
        atol=1e-9,
    )


def test_threshold_tuning_with_prune_uses_pruned_models():
    model = make_pruned_classifier(
        prune=1.5, threshold="micro", fit_method="hard_negatives"
    )
    with pytest.warns(UserWarning, match="prune=1.5") as warning_records:
        model.fit(X, Y)
    assert len(warning_records) == 1
    low_prune_model = clone(model).set_params(prune=PRUNE_THRESHOLD).fit(X, Y)
    assert model.thresholds_[0] < low_prune_model.thresholds_[0] - 0.05


@pytest.mark.parametrize("fit_method", ["joint", "hard_negatives"])
def test_pruned_model_allocates_no_dense_weights_or_scores(fit_method):
    rows, labels = make_sparse_topic_data(n_rows=1500, n_labels=500, n_words=3000)
    rows.resize(1500, 200_000)  # dense weights would take 800 MB
    tracemalloc.start()
    try:
        model = make_pruned_classifier(fit_method=fit_method, prune=0.02, n_jobs=1).fit(
            rows, labels
        )
        assert tracemalloc.get_traced_memory()[1] < 60e6
        batch = sp.vstack([rows] * 20)  # dense scores would take 120 MB
        tracemalloc.reset_peak()
        ovx.predict_top_k(model, batch, 5)
        model.predict(batch)
        ovx.predict_labels(model, batch, 1, output="sparse")
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "base_estimator", [MultinomialNB(), SVC(kernel="linear"), make_pipeline(SVM)]
)
def test_prune_with_unsupported_base_estimator_raises(base_estimator):
    with pytest.raises(ValueError, match="plain `coef_`"):
        make_pruned_classifier(base_estimator).fit(X, Y)


def test_prune_with_partial_fit_or_invalid_value_raises():
    model = make_pruned_classifier(SGDClassifier())
    for estimator in (model, clone(model).fit(X, Y).set_params(prune=None)):
        with pytest.raises(ValueError, match="partial_fit cannot continue from pruned"):
            estimator.partial_fit(X, Y)
    for prune in (-1, np.nan, np.inf, "small"):
        with pytest.raises(ValueError, match="'prune' parameter"):
            make_pruned_classifier(prune=prune).fit(X, Y)
