"""Tests of the argmax and top-k operators on many classes."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ovx
from tests.helpers import FLOAT_DTYPES, make_exact_floats
from tests.linear_models import get_exact_model
from tests.reference.models import make_linear_model

# Top-k uses a heap above 128 SIMD vectors per row, and a vector has at most 16 lanes.
N_LABELS_FOR_HEAP = 16 * 128 + 37


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("n_classes", [64 * 5, 64 * 5 + 1, 64 * 6 - 1])
def test_argmax_tied_scores_returns_first_class(instruction_set, dtype, n_classes):
    rng, identity = np.random.default_rng(11), np.eye(n_classes, dtype=dtype)
    model = make_linear_model("rest", identity, np.zeros(n_classes, dtype))
    X = np.r_[identity, rng.random(identity.shape) < 0.01] - 1
    assert_array_equal(ovx.from_sklearn(model).predict(X), X.argmax(axis=1))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("n_labels", [100, N_LABELS_FOR_HEAP], ids=["scan", "heap"])
def test_top_k_tied_scores_matches_stable_sort(instruction_set, n_labels, dtype):
    exact_model = get_exact_model("labels", n_labels, 3, dtype)
    X = make_exact_floats(np.random.default_rng(1), 21, 3, dtype=dtype)
    model, all_scores = exact_model.to_ovx(), exact_model.compute_scores(X)
    order = np.argsort(-all_scores, kind="stable")
    for k in (1, 2, 17, n_labels):
        labels, scores = ovx.predict_top_k(model, X, k, "decision_function")
        assert_array_equal(labels, order[:, :k])
        assert_array_equal(scores, np.take_along_axis(all_scores, labels, 1))


@cache
def get_model_with_nan(column):
    intercepts = np.zeros(N_LABELS_FOR_HEAP)
    intercepts[column] = np.nan
    return make_linear_model("labels", np.ones((N_LABELS_FOR_HEAP, 2)), intercepts)


@pytest.mark.parametrize("column", [0, 1000, -1])
def test_top_k_heap_nan_in_any_column_raises(instruction_set, column):
    model = ovx.from_sklearn(get_model_with_nan(column))
    with pytest.raises(ValueError, match="NaN"):
        ovx.predict_top_k(model, np.ones((1, 2)), 3)
