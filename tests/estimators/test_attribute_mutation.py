"""Assigning or mutating a meta-estimator's attribute affects the next prediction."""

import copy
from collections import UserDict

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import ovx
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    LABEL_NAMES,
    META_ESTIMATORS,
    assert_same_predictions,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)

X, y = make_multiclass_data(5, 60)
Y_FRAME = pd.DataFrame(make_multilabel_data(5, 60)[1], columns=LABEL_NAMES)
THRESHOLDS_BY_NAME = dict.fromkeys(LABEL_NAMES, 0.5)


@pytest.fixture(params=["unexposed", "exposed", "python_fallback"])
def fit_model(request):
    """Return a function that fits a model and caches its execution plans for X."""
    base_estimator = (
        GaussianNB() if request.param == "python_fallback" else LogisticRegression()
    )

    def fit_model(cls, target, **options):
        model = make_seeded_classifier(cls, base_estimator, **options).fit(X, target)
        if request.param == "exposed":
            assert model.estimators_
        model.predict(X)
        ovx.predict_top_k(model, X, 5)
        return model

    return fit_model


@pytest.mark.parametrize(
    ("threshold", "key"),
    [
        (np.full(5, 0.5), 1),
        ([0.5] * 5, 1),
        (THRESHOLDS_BY_NAME, "rock"),
        (UserDict(THRESHOLDS_BY_NAME), "rock"),
        (pd.Series(THRESHOLDS_BY_NAME), "rock"),
        (pd.array([0.5] * 5), 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_threshold_mutation_updates_predictions(fit_model, threshold, key):
    threshold = copy.deepcopy(threshold)
    model = fit_model(ovx.OneVsRestClassifier, Y_FRAME, threshold=threshold)
    probabilities = model.predict_proba(X)
    for value in (0.0, 1.0, 0.3):
        model.threshold[key] = value
        expected = probabilities > [0.5, value, 0.5, 0.5, 0.5]
        assert_array_equal(model.predict(X), expected)
    model.set_params(threshold=0.2)
    assert_array_equal(model.predict(X), probabilities > 0.2)


def test_label_name_mutation_realigns_thresholds(fit_model):
    threshold = pd.Series([0, 1, 0.5, 0.5, 0.5], LABEL_NAMES)
    model = fit_model(ovx.OneVsRestClassifier, Y_FRAME, threshold=threshold)
    model.label_names_[:2] = LABEL_NAMES[1::-1]
    assert_array_equal(model.predict(X)[:, :2], [[0, 1]] * 60)
    threshold.index = model.label_names_.copy()
    assert_array_equal(model.predict(X)[:, :2], [[1, 0]] * 60)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize("dtype", [int, "U2", object])
def test_classes_mutation_updates_predictions(fit_model, cls, dtype):
    def make_classes(start):
        classes = np.arange(start, start + 5)
        return classes if dtype is int else classes.astype(str).astype(dtype)

    model = fit_model(cls, make_classes(10)[y])
    indices = model.classes_.searchsorted(model.predict(X))
    model.classes_[:] = make_classes(20)
    assert_array_equal(model.predict(X), make_classes(20)[indices])
    model.classes_ = make_classes(30).tolist()
    assert_array_equal(model.predict(X), make_classes(30)[indices])
    model.classes_[:] = make_classes(40).tolist()
    expected = make_classes(40)[indices]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(ovx.predict_top_k(model, X, 5)[0][:, 0], expected)


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_label_name_mutation_updates_ranked_labels(fit_model, cls):
    def predict_names():
        names = {name for name, _ in ovx.predict_labels(model, X, 5)[0]}
        assert names == set(ovx.predict_top_k(model, X, 5)[0][0])
        return names

    model = fit_model(cls, Y_FRAME)
    assert predict_names() == set(LABEL_NAMES)
    model.label_names_[:] = list("abcde")
    assert predict_names() == set("abcde")
    model.label_names_ = list("fghij")
    assert predict_names() == set("fghij")
    model.label_names_[0] = "z"
    assert predict_names() == set("zghij")
    del model.label_names_
    assert predict_names() == set(range(5))


def test_code_book_mutation_updates_predictions(fit_model):
    model = fit_model(ovx.OutputCodeClassifier, y)
    initial_predictions = model.predict(X)
    model.code_book_[:] = model.code_book_[::-1].copy()
    assert_array_equal(model.predict(X), 4 - initial_predictions)
    model.code_book_ = model.code_book_[::-1]
    assert_array_equal(model.predict(X), initial_predictions)


def test_combine_assignment_equals_refit(fit_model):
    model = fit_model(ovx.OneVsOneClassifier, y)
    for combine in ("coupling", "vote"):
        model.combine = combine
        assert hasattr(model, "predict_proba") == (combine == "coupling")
        expected = fit_model(ovx.OneVsOneClassifier, y, combine=combine)
        assert_same_predictions(model, expected, X)
    model.combine = "invalid"
    with pytest.raises(ValueError, match="`combine` must be"):
        model.predict(X)


def test_sparse_input_assignment_makes_predictions_sparse(fit_model):
    model = fit_model(ovx.OneVsRestClassifier, Y_FRAME)
    model.label_binarizer_.sparse_input_ = True
    assert sp.issparse(model.predict(X))


def test_estimators_assignment_and_deletion_update_predictions(fit_model):
    model = fit_model(ovx.OneVsRestClassifier, y)
    initial_predictions = model.predict(X)
    model.estimators_ = estimators = copy.deepcopy(model).estimators_[::-1]
    assert_array_equal(model.predict(X), 4 - initial_predictions)
    estimators.reverse()
    assert_array_equal(model.predict(X), initial_predictions)
    del model.estimators_
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_predict_dask_array_ignores_later_mutation(fit_model):
    model = fit_model(ovx.OneVsRestClassifier, y)
    expected = model.predict(X)
    lazy_result = model.predict(pytest.importorskip("dask.array").from_array(X))
    model.classes_ += 1
    model.estimators_.reverse()
    assert_array_equal(lazy_result.compute(scheduler="sync"), expected)


def test_pairwise_indices_assignment_selects_kernel_columns():
    kernel = X @ X.T
    model = ovx.OneVsOneClassifier(SVC(kernel="precomputed")).fit(kernel, y)
    expected = model.predict(kernel)
    model.pairwise_indices_ = tuple(59 - indices for indices in model.pairwise_indices_)
    assert_array_equal(model.predict(kernel[:, ::-1]), expected)
