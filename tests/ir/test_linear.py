"""Tests of the dense and sparse linear operators, against reference implementations."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import ovx
from tests.helpers import (
    CLASS_COUNTS,
    FLOAT_DTYPES,
    LAYOUTS,
    ROW_COUNTS,
    assert_scores_close,
    make_exact_floats,
    to_dense,
)
from tests.internals import get_sparse_weight_dtype
from tests.linear_models import STRATEGIES, get_exact_model
from tests.reference import scores as reference
from tests.reference.models import make_linear_model


def compute_reference_scores(exact_model, X):
    weights, intercepts = exact_model.weights.tolist(), exact_model.intercepts.tolist()
    return reference.compute_linear_scores(X.tolist(), weights, intercepts)


@pytest.mark.parametrize("input_dtype", ["f4", "f8"])
@pytest.mark.parametrize("weight_dtype", ["f4", "f8"])
def test_linear_multiclass_matches_reference(
    instruction_set, input_dtype, weight_dtype
):
    rng, output_dtype = (
        np.random.default_rng(5),
        np.result_type(input_dtype, weight_dtype),
    )
    for n_classes in CLASS_COUNTS:
        n_rows, n_features = rng.choice(ROW_COUNTS), rng.choice([1, 3, 16, 19])
        exact_model = get_exact_model("rest", n_classes, n_features, weight_dtype)
        X_dense = make_exact_floats(rng, n_rows, n_features, dtype=input_dtype)
        scores = compute_reference_scores(exact_model, X_dense)
        expected_proba = np.array(reference.normalize_scores(scores), output_dtype)
        order, model = (
            np.array(reference.select_top_k(scores, n_classes)),
            exact_model.to_ovx(),
        )
        for X in (X_dense, sp.csr_array(X_dense)):
            assert_array_equal(model.decision_function(X), scores)
            assert_array_equal(model.predict(X), reference.argmax(scores))
            proba = model.predict_proba(X)
            assert_scores_close(proba, expected_proba)
            for k in (1, 3, n_classes):
                labels, top_scores = ovx.predict_top_k(model, X, k)
                assert_array_equal(labels, order[:, :k])
                assert_array_equal(top_scores, np.take_along_axis(proba, labels, 1))


@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_linear_multilabel_matches_reference(instruction_set, dtype, sparse_output):
    rng = np.random.default_rng(6)
    for n_labels in CLASS_COUNTS:
        exact_model = get_exact_model("labels", n_labels, 5, dtype, sparse_output)
        X = make_exact_floats(rng, rng.choice(ROW_COUNTS), 5, dtype=dtype)
        scores = np.array(compute_reference_scores(exact_model, X))
        model = exact_model.to_ovx()
        assert sp.issparse(model.predict(X)) == sparse_output
        assert_array_equal(to_dense(model.predict(X)), scores > 0)
        model.threshold = rng.random(n_labels)
        expected = model.predict_proba(X) > model.threshold
        assert_array_equal(to_dense(model.predict(X)), expected)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("strategy", STRATEGIES[::2])
@pytest.mark.parametrize("has_sparse_weights", [False, True])
def test_linear_any_input_layout_gives_same_outputs(
    instruction_set, dtype, strategy, has_sparse_weights
):
    rng = np.random.default_rng(8)
    X = make_exact_floats(rng, 211, 37, dtype=dtype) * (rng.random((211, 37)) < 0.4)
    X[[0, 100, -1]] = 0
    model = get_exact_model(strategy, 66, 37, dtype).to_ovx()
    scores, labels = model.decision_function(X), model.predict(X)
    if has_sparse_weights:
        for estimator in model.estimators_:
            estimator.sparsify()
    for layout, convert in LAYOUTS.items():
        assert_array_equal(model.decision_function(convert(X)), scores, layout)
        assert_array_equal(model.predict(convert(X)), labels, layout)
        assert ovx.describe(model).path == "pruned " * has_sparse_weights + "linear"


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLe", object, np.longdouble])
@pytest.mark.parametrize("order", "CF")
def test_linear_any_input_dtype_matches_float64(dtype, order):
    model = get_exact_model("rest", 5, 21).to_ovx()
    X = np.random.default_rng(9).integers(-3, 250, (130, 21)).astype(dtype, order)
    expected = model.decision_function(X.astype(float))
    assert_array_equal(model.decision_function(X), expected)
    if X.dtype.kind in "biu":
        assert_array_equal(model.decision_function(sp.csr_array(X)), expected)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_linear_any_thread_count_gives_same_outputs(
    instruction_set, force_threads, strategy, container
):
    rng = np.random.default_rng(10)
    weights = rng.normal(size=(78, 23)).astype(np.float32)
    model = make_linear_model(strategy, weights, weights[:, 0], sparse_output=True)
    model = ovx.from_sklearn(model)
    X = container(rng.normal(size=(1001, 23)).astype(np.float32))
    results = []
    for n_threads in (1, 2, 5):
        force_threads(n_threads)
        top_k = ovx.predict_top_k(model, X, 3)
        results.append((to_dense(model.predict(X)), model.decision_function(X), *top_k))
    for result in results[1:]:
        for actual, expected in zip(result, results[0], strict=True):
            assert_array_equal(actual, expected)


@pytest.mark.parametrize("layout", ["C", "Fortran", "CSR"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_linear_non_finite_value_with_zero_weight_raises(
    instruction_set, layout, strategy
):
    weights = np.ones((66, 150))
    weights[:, 20] = 0
    sklearn_model = make_linear_model(strategy, weights, np.zeros(66))
    X = LAYOUTS[layout](np.ones((1300, 150)))
    for value, message in (np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"):
        model = ovx.from_sklearn(sklearn_model)
        X[1297, 20] = value
        for method in (model.predict, model.decision_function):
            with pytest.raises(ValueError, match=message):
                method(X)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_linear_predict_many_rows_uses_bounded_memory(strategy):
    """All scores would take 720 MB, and a float64 copy of `X` 144 MB."""
    weights, intercepts = np.random.default_rng(0).normal(size=(300, 60)), [-99.0] * 300
    model = make_linear_model(strategy, weights, intercepts, sparse_output=True)
    model = ovx.from_sklearn(model)
    X = np.ones((300_000, 60), np.int8, order="F")
    tracemalloc.start()
    model.predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 40e6


@pytest.fixture(scope="module")
def sparse_weights_and_pickled_model():
    """Provide enough labels to span several kernel steps and several tiles."""
    rng, n_labels = np.random.default_rng(0), 16 * 128 + 37
    weights = make_exact_floats(rng, n_labels, 30) * (rng.random((n_labels, 30)) < 0.05)
    model = make_linear_model("labels", weights, np.full(n_labels, -0.5))
    model = ovx.from_sklearn(model)
    for estimator in model.estimators_:
        estimator.sparsify()
    return weights, pickle.dumps(model)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_sparse_linear_many_labels_matches_dense_product(
    instruction_set, sparse_weights_and_pickled_model, dtype
):
    weights, pickled_model = sparse_weights_and_pickled_model
    predictor = ovx.compile(pickle.loads(pickled_model))
    assert get_sparse_weight_dtype(predictor) == np.float32
    rng = np.random.default_rng(1)
    X = make_exact_floats(rng, 70, 30, dtype=dtype) * (rng.random((70, 30)) < 0.7)
    X, scores = sp.csr_array(X), X @ weights.T - 0.5
    order = np.argsort(-scores, kind="stable")
    assert_array_equal(predictor.predict(X), scores > 0)
    for k in (1, 5, 100):
        labels, top_scores = ovx.predict_top_k(predictor, X, k, "decision_function")
        assert_array_equal(labels, order[:, :k])
        assert_array_equal(top_scores, np.take_along_axis(scores, labels, 1))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_sigmoid_full_range_matches_expit(instruction_set, dtype):
    finfo = np.finfo(dtype)
    extreme_values = [finfo.max / 2, -finfo.max / 2]
    scores = np.r_[np.linspace(-800, 800, 20_001), extreme_values].astype(dtype)[
        :, None
    ]
    model = make_linear_model("labels", np.ones((2, 1), dtype), np.zeros(2, dtype))
    actual = ovx.from_sklearn(model).predict_proba(scores)[:, :1]
    assert_allclose(actual, expit(scores.astype(float)), 4 * finfo.eps, 2 * finfo.tiny)
    assert actual[-2:].tolist() == [[1], [0]]
