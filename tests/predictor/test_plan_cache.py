"""Tests of the reuse of execution plans between calls."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import ovx
from tests.helpers import RESPONSE_METHODS, make_multiclass_data, make_multilabel_data
from tests.reference.models import make_linear_model

X, y = make_multiclass_data()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame, list])
@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC()], ids=repr)
def test_plan_cache_small_batches_reuse_kernels(created_kernels, estimator, container):
    def predict_top_two(model, X):
        return ovx.predict_top_k(model, X, 2)[0]

    fitted_model = ovx.OneVsOneClassifier(estimator).fit(sp.csr_array(X), y)
    for model in (fitted_model, ovx.compile(fitted_model)):
        for call in (lambda model, X: model.predict(X), predict_top_two):
            expected = call(model, X[:9])
            call(model, container(X[:1]))
            created_kernels.clear()
            actual = [call(model, container(X[batch])) for batch in np.s_[:1, 1:7, 7:9]]
            assert not created_kernels
            assert_array_equal(np.concatenate(actual), expected)


@pytest.mark.parametrize("method", RESPONSE_METHODS)
def test_fast_path_repeated_call_runs_no_python_function(method):
    fitted_model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    row, events, original_profiler = X[:1], [], sys.getprofile()
    for model in (fitted_model, ovx.compile(fitted_model)):
        getattr(model, method)(row)
        sys.setprofile(lambda frame, event, _: events.append((event, frame.f_code)))
        try:
            getattr(model, method)(row)
        finally:
            sys.setprofile(original_profiler)
    assert not [code for event, code in events if event == "call"]


@pytest.mark.parametrize("seed", range(3))
def test_plan_cache_mixed_requests_and_inputs_match_new_predictor(seed):
    X, Y = make_multilabel_data()
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X.astype("f4"), Y)
    requests = [
        lambda model, X: model.predict(X),
        lambda model, X: model.predict_proba(X),
        lambda model, X: model.decision_function(X),
        lambda model, X: ovx.predict_top_k(model, X, 1)[1],
        lambda model, X: ovx.predict_top_k(model, X, 3)[1],
        lambda model, X: ovx.predict_top_k(model, X, 3, "decision_function")[1],
        lambda model, X: np.array(list(map(len, ovx.predict_labels(model, X)))),
        lambda model, X: np.array(list(map(len, ovx.predict_labels(model, X, 4)))),
    ]
    rng = np.random.default_rng(seed)
    for _ in range(150):
        dtype = rng.choice(["f4", "f8", "i1", "i4", "i8"])
        batch = (3 * X[rng.integers(200, size=rng.choice([1, 5, 99]))]).astype(dtype)
        batch = sp.csr_array(batch) if rng.integers(2) else batch
        request = rng.choice(requests)
        actual, expected = request(model, batch), request(ovx.compile(model), batch)
        assert actual.dtype == expected.dtype
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_cached_plan_invalid_input_raises(container):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    expected = model.predict(container(X[:3]))
    for X_invalid, message in [
        (X[:3, :6], "6 features, but OneVsRestClassifier is expecting 7"),
        (np.c_[X, X][:3], "14 features"),
        (X[:0], "0 sample"),
        (X[:3] * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(container(X_invalid))
        assert_array_equal(model.predict(container(X[:3])), expected)


def test_cached_plan_feature_name_mismatch_warns_or_raises():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(frame, y)
    for _ in range(2):
        model.predict(frame[:1])
        with pytest.warns(UserWarning, match="valid feature names"):
            model.predict(X[:1])
        with pytest.raises(ValueError, match="same order"):
            model.predict(frame[list("gfedcba")][:1])


def test_cached_plan_next_call_does_not_overwrite_output():
    predictor = ovx.compile(ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y))
    outputs = [predictor.predict_proba(X[i : i + 1]) for i in range(4)]
    assert_allclose(np.vstack(outputs), predictor.predict_proba(X[:4]))


def test_plan_cache_many_requests_evicts_plans(created_kernels):
    weights = np.random.default_rng(0).normal(size=(200, 7))
    predictor = ovx.compile(make_linear_model("labels", weights, np.zeros(200)))
    for k in range(1, 201):
        ovx.predict_top_k(predictor, X[:1], k)
    created_kernels.clear()
    ovx.predict_top_k(predictor, X[:1], 1)
    assert created_kernels["TopKSink"]
