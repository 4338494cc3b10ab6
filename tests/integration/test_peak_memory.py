"""Peak memory depends on the stored values, not on the shape or the request count."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import assert_same_predictions


@contextmanager
def assert_peak_below(megabytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < megabytes * 1e6


def make_sparse_rows(n_rows, n_columns, seed):
    """Return CSR rows of 10 values each, half of them in 20 frequent columns."""
    rng = np.random.default_rng(seed)
    frequent_columns = rng.integers(20, size=(n_rows, 5)) * (n_columns // 20)
    columns = np.c_[frequent_columns, rng.integers(n_columns, size=(n_rows, 5))].ravel()
    indptr = np.arange(n_rows + 1, dtype=np.int32) * 10
    arrays = rng.random(len(columns)), columns.astype(np.int32), indptr
    return sp.csr_matrix(arrays, (n_rows, n_columns))  # unsorted, with duplicates


@pytest.mark.parametrize("is_sparse", [False, True])
def test_top_k_of_pruned_model_reuses_weights_for_every_k(is_sparse):
    features = np.random.default_rng(0).normal(size=(80, 10_000))
    model = ovx.OneVsRestClassifier(LinearSVC(), prune=0, fit_method="joint")
    predictor = ovx.compile(model.fit(features, np.arange(80) % 40))
    row = sp.csr_array(features[:1]) if is_sparse else features[:1]
    with assert_peak_below(30):  # one copy of the weights takes 3.2 MB
        for k in range(1, 41):
            assert ovx.predict_top_k(predictor, row, k)[0][0, 0] == 0


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_sparse_svc_memory_is_independent_of_column_count(instruction_set, kernel):
    training_rows, rows = (make_sparse_rows(300, 2**22, seed) for seed in (0, 1))
    training_rows.sum_duplicates()
    model = SVC(kernel=kernel, gamma=0.3).fit(training_rows, np.arange(300) % 3)
    canonical_rows = rows.copy()
    canonical_rows.sum_duplicates()
    with assert_peak_below(16):
        predictor = ovx.compile(model)
        actual = predictor.decision_function(rows)
    assert ovx.describe(predictor).path == "kernel"
    assert_allclose(actual, model.decision_function(canonical_rows), atol=1e-9)


def test_linear_kernel_svc_fitted_on_sparse_input_keeps_sparse_weights():
    features = make_sparse_rows(200, 2**21, 0)
    features.sum_duplicates()
    model = ovx.OneVsRestClassifier(SVC(kernel="linear"))
    model.fit(features, np.arange(200) % 20)
    with assert_peak_below(150):  # dense weights would take 336 MB
        predictor = ovx.compile(model)
    assert_same_predictions(predictor, ovx.to_sklearn(model), features)


def test_predict_on_sparse_frame_does_not_densify():
    matrix = make_sparse_rows(12_000, 500, 0)
    matrix.sum_duplicates()
    model = ovx.OneVsRestClassifier(LogisticRegression())
    model.fit(matrix, np.arange(12_000) % 3)
    dense_matrix = matrix.toarray()
    frame = pd.DataFrame(
        {i: pd.arrays.SparseArray(dense_matrix[:, i], fill_value=0) for i in range(500)}
    )
    frame.columns = pd.RangeIndex(500)
    expected = model.predict(matrix)
    with assert_peak_below(7):  # one dense chunk would take 8 MB
        actual = model.predict(frame)
    assert_array_equal(actual, expected)
