"""Tests of the quantized product, which must give the predictions of the exact one."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ovx
from ovx._kernels.dispatch import get_kernel_module
from tests.helpers import FLOAT_DTYPES, assert_scores_close, make_exact_floats
from tests.linear_models import STRATEGIES, get_exact_model
from tests.reference.models import make_linear_model


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("strategy", STRATEGIES[:2])
def test_quantization_is_used_only_for_large_batches(
    instruction_set, created_kernels, strategy, dtype
):
    if not get_kernel_module(np.dtype(dtype)).supports_quantization:
        pytest.skip(f"{instruction_set} has no quantized kernel")
    exact_model = get_exact_model(strategy, 70, 120, dtype)
    X = make_exact_floats(np.random.default_rng(1), 200, 120, dtype=dtype)
    model, scores = exact_model.to_ovx(), exact_model.compute_scores(X)
    expected = scores.argmax(axis=1) if strategy == "rest" else scores > 0
    # Five rows do not amortize the cost of quantizing the weights.
    assert_array_equal(model.predict(X[:5]), expected[:5])
    assert not created_kernels["QuantizedLinearStage"]
    assert_array_equal(model.predict(X), expected)
    assert created_kernels["QuantizedLinearStage"]


@cache
def get_near_tie_problem(n_classes, n_features, dtype):
    """Return rows of very different scales, and pairs of almost equal linear models."""
    rng = np.random.default_rng(7)
    weights = rng.normal(size=(n_classes, n_features))
    weights[1::2] = weights[::2] * (1 + 1e-5 * rng.normal(size=weights[::2].shape))
    intercepts = np.repeat(rng.normal(size=n_classes // 2), 2)
    X = rng.normal(size=(2100, n_features)) * 10.0 ** rng.integers(-9, 9, (2100, 1))
    X[5] = 0
    return tuple(array.astype(dtype) for array in (X, weights, intercepts))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(
    ("n_classes", "n_features"), [(70, 1500), (300, 40), (26, 130)]
)
def test_predict_near_ties_in_large_product_matches_exact_scores(
    instruction_set, dtype, n_classes, n_features
):
    X, weights, intercepts = get_near_tie_problem(n_classes, n_features, dtype)
    model = ovx.from_sklearn(make_linear_model("rest", weights, intercepts))
    scores = model.decision_function(X)
    assert_scores_close(scores, X @ weights.T + intercepts)
    assert_array_equal(model.predict(X), scores.argmax(axis=1))
    model = ovx.from_sklearn(make_linear_model("labels", weights, intercepts))
    assert_array_equal(model.predict(X), scores > 0)
