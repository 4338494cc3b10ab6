"""Linear prediction against stacked NumPy, ONNX Runtime, oneDAL and sparse_dot_topn."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import ovx
from benchmarks import machine
from benchmarks.baselines import runtimes, vectorized
from benchmarks.comparison import has_close_scores, has_same_labels, has_same_top_k
from benchmarks.harness import Case
from benchmarks.workloads import STRATEGY_NAMES, iter_workloads

TOP_K = 3
METHODS = "predict", "predict_proba", "predict_top_k", "decision_function"
ONE_VS_ONE_METHODS = "predict", "decision_function"


def _gather_sigmoid(scores, columns):
    return vectorized.apply_sigmoid(np.take_along_axis(scores, columns, 1))


def _gather_normalized(scores, columns):
    return np.take_along_axis(vectorized.normalize_scores(scores), columns, 1)


# The NumPy function from decision values to the output, by (strategy, method).
POSTPROCESSORS = {
    ("rest", "predict"): lambda scores: scores.argmax(axis=1),
    ("rest", "predict_proba"): vectorized.normalize_scores,
    ("rest", "predict_top_k"): lambda scores: vectorized.select_top_k(
        scores, _gather_normalized, TOP_K
    ),
    ("labels", "predict"): lambda scores: (scores > 0).astype(np.int64),
    ("labels", "predict_proba"): vectorized.apply_sigmoid,
    ("labels", "predict_top_k"): lambda scores: vectorized.select_top_k(
        scores, _gather_sigmoid, TOP_K
    ),
    ("one", "predict"): lambda scores: vectorized.tally_votes(scores).argmax(axis=1),
    ("one", "decision_function"): vectorized.tally_votes,
}


def _estimate_bound_seconds(X, weights, strategy, method, n_classes):
    n_stored, n_models = X.size, weights.shape[1]
    if (strategy, method) == ("one", "predict"):
        n_models = n_classes - 1  # at least the winning class's pairs are evaluated
    output_row_bytes = n_classes * (
        8 if strategy == "one" or method == "predict" else X.dtype.itemsize
    )
    if method == "predict_top_k" or (method == "predict" and strategy != "labels"):
        output_row_bytes = 8
    n_bytes_read = n_stored * (X.dtype.itemsize + 4 * sp.issparse(X))
    return machine.estimate_min_seconds(
        n_bytes_read, output_row_bytes * X.shape[0], 2 * n_stored * n_models, X.dtype
    )


def make_case(
    group, name, strategy, method, X, sklearn_model, ovx_model, weights, intercepts
):
    postprocess = POSTPROCESSORS.get((strategy, method), lambda scores: scores)

    def run_numpy(rows):
        scores = rows @ weights
        scores += intercepts
        return postprocess(scores)

    arrays = X, weights, intercepts
    baselines = {
        "NumPy": vectorized.build_chunked_call(run_numpy, X, weights.shape[1]),
        "ONNX Runtime": runtimes.build_onnx_linear(*arrays, strategy, method, TOP_K),
    }
    if (strategy, method) == ("rest", "predict") and not sp.issparse(X):
        baselines["oneDAL"] = runtimes.build_onedal_linear(*arrays)
    if (strategy, method) == ("labels", "predict_top_k") and sp.issparse(X):
        baselines["sparse_dot_topn"] = runtimes.build_sparse_dot_topn(*arrays, TOP_K)
    baselines = runtimes.filter_available(baselines)
    tolerance = 1e-4 if X.dtype == np.float32 else 1e-9
    comparator = partial(has_close_scores, tolerance=tolerance)
    references = {}
    if method == "predict_top_k":
        ovx_call = partial(ovx.predict_top_k, ovx_model, X, TOP_K)
        comparator = has_same_top_k
    else:
        ovx_call = partial(getattr(ovx_model, method), X)
    if method == "predict":
        references["scikit-learn"] = partial(sklearn_model.predict, X)
        # Added to a large vote count, the tie-breaking term loses float32 precision.
        max_mismatch_rate = 0.03 if strategy == "one" else 2e-3
        comparator = partial(has_same_labels, max_mismatch_rate=max_mismatch_rate)
    n_classes = len(ovx_model.classes_)
    bound_seconds = _estimate_bound_seconds(X, weights, strategy, method, n_classes)
    return Case(group, name, ovx_call, baselines, references, comparator, bound_seconds)


def iter_cases(datasets, is_selected):
    for name, strategy, is_sparse, build_workload in iter_workloads(datasets):
        layout = "CSR" if is_sparse else "dense"
        for method in ONE_VS_ONE_METHODS if strategy == "one" else METHODS:
            group = f"{STRATEGY_NAMES[strategy]} {method}, {layout}"
            if is_selected(group, name):
                yield make_case(group, name, strategy, method, *build_workload())
