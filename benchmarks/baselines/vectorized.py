"""NumPy and SciPy baselines: stacked weights, chunked input and all threads."""

from functools import cache
from timeit import repeat

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from benchmarks.harness import wait_until_idle
from benchmarks.machine import N_THREADS, THREAD_POOL
from tests.reference.scores import count_classes

_THREADPOOL_CONTROLLER = ThreadpoolController()


def select_fastest(calls):
    """Return the fastest of `calls`, which are variants of one baseline."""

    def time_call(call):
        wait_until_idle()
        return min(repeat(call, number=1, repeat=2))

    return min(calls, key=time_call) if len(calls) > 1 else calls[0]


def build_chunked_call(function, X, n_scores_per_row):
    """Return a call of `function` on X, with the fastest chunk size and threading."""
    n_rows = X.shape[0]
    row_output = function(X[:1])
    templates = row_output if isinstance(row_output, tuple) else (row_output,)

    def run_chunks(chunk_size, use_thread_pool):
        outputs = [
            np.empty((n_rows, *template.shape[1:]), template.dtype)
            for template in templates
        ]

        def fill_chunk(start):
            results = function(X[start : start + chunk_size])
            for output, result in zip(
                outputs, results if len(outputs) > 1 else [results], strict=True
            ):
                output[start : start + chunk_size] = result

        if use_thread_pool:
            with _THREADPOOL_CONTROLLER.limit(limits=1):
                list(THREAD_POOL.map(fill_chunk, range(0, n_rows, chunk_size)))
        else:
            list(map(fill_chunk, range(0, n_rows, chunk_size)))
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    calls = [lambda: function(X)] if n_rows * n_scores_per_row < 1e8 else []
    if n_rows > 256:
        small_size, large_size = (
            min(-(-n_rows // N_THREADS), max(128, n_scores // n_scores_per_row))
            for n_scores in (1 << 16, 1 << 20)
        )
        calls += [
            lambda: run_chunks(small_size, True),
            lambda: run_chunks(large_size, True),
            lambda: run_chunks(large_size, False),
        ]
    return select_fastest(calls)


def apply_sigmoid(scores):
    probabilities = np.exp(-scores)
    probabilities += 1
    return np.reciprocal(probabilities, out=probabilities)


def normalize_scores(scores):
    probabilities = apply_sigmoid(scores)
    ones = np.ones(probabilities.shape[1], probabilities.dtype)
    probabilities /= (probabilities @ ones)[:, None]
    return probabilities


def select_top_k(scores, compute_probabilities, k):
    """Return the top `k` columns, and `compute_probabilities(scores, columns)`."""
    if scores.shape[1] <= 32:
        columns = np.argsort(-scores)[:, :k]
    else:
        columns = np.argpartition(-scores, k)[:, :k]
        order = np.argsort(-np.take_along_axis(scores, columns, 1))
        columns = np.take_along_axis(columns, order, 1)
    return columns, compute_probabilities(scores, columns)


@cache
def build_incidence_matrix(n_classes, dtype):
    """Return one row per pair, with -1 at its first class and 1 at its second."""
    first, second = np.triu_indices(n_classes, 1)
    identity = sp.eye_array(n_classes, dtype=dtype, format="csr")
    incidence = identity[second] - identity[first]
    return incidence.toarray() if n_classes <= 150 else incidence


def tally_votes(scores):
    n_classes = count_classes(scores.shape[1])
    is_winner = (scores > 0).astype(np.float32)
    incidence = build_incidence_matrix(n_classes, is_winner.dtype)
    votes = is_winner @ incidence + np.arange(n_classes)[::-1]
    sums = (scores @ build_incidence_matrix(n_classes, scores.dtype)).astype(np.float64)
    return votes + sums / (3 * (abs(sums) + 1))


def couple_probabilities(p):
    n_classes = count_classes(p.shape[1])
    first, second = np.triu_indices(n_classes, 1)
    system = np.ones((len(p), n_classes + 1, n_classes + 1))
    system[:, first, second] = system[:, second, first] = -p * (1 - p)
    signs, diagonal = build_incidence_matrix(n_classes, p.dtype), np.arange(n_classes)
    system[:, diagonal, diagonal] = p**2 @ (signs < 0) + (1 - p) ** 2 @ (signs > 0)
    system[:, -1, -1] = 0
    return np.linalg.solve(system, np.eye(n_classes + 1)[None, :, -1:])[:, :-1, 0]


def build_rbf_decision_function(models):
    """Return the decision function of binary RBF SVMs, and their support vector count.

    The distance to a support vector that several `models` share is computed once.
    """
    stacked_vectors = np.vstack([model.support_vectors_ for model in models])
    vectors, inverse = np.unique(stacked_vectors, axis=0, return_inverse=True)
    counts = [len(model.support_) for model in models]
    vector_indices = np.split(inverse.ravel(), np.cumsum(counts)[:-1])
    squared_norms = (vectors**2).sum(axis=1)[:, None]
    gammas = {model._gamma for model in models}
    model_indices = np.repeat(range(len(models)), counts)
    dual_coef = np.hstack([model.dual_coef_[0] for model in models])
    dual_coef = sp.csr_array((dual_coef, (model_indices, np.hstack(vector_indices))))
    intercepts = np.hstack([model.intercept_ for model in models])

    def compute_scores(X):
        X = X.astype(np.float64)
        distances = vectors @ (-2 * X.T)
        distances += squared_norms
        distances += (X**2).sum(axis=1)
        if len(gammas) == 1:
            distances *= -models[0]._gamma
            return (dual_coef @ np.exp(distances, out=distances)).T + intercepts
        sums = [
            model.dual_coef_[0] @ np.exp(-model._gamma * distances[indices])
            for model, indices in zip(models, vector_indices, strict=True)
        ]
        return np.transpose(sums) + intercepts

    return compute_scores, len(vectors)


def build_svc_predict(model):
    """Return `predict` for a multiclass RBF SVC, and its support vector count."""
    vectors, n_classes = model.support_vectors_, len(model.classes_)
    gamma, class_ends = model._gamma, np.cumsum(model.n_support_)
    # With two extra columns, one matrix product gives the exponents.
    augmented_vectors = np.c_[2 * gamma * vectors, -gamma * (vectors**2).sum(axis=1)]
    augmented_vectors = np.c_[augmented_vectors, np.full(len(vectors), -gamma)]
    first, second = np.triu_indices(n_classes, 1)
    incidence = build_incidence_matrix(n_classes, np.dtype("f4"))

    def predict(X):
        kernel = augmented_vectors @ np.c_[X, np.ones(len(X)), (X**2).sum(axis=1)].T
        np.exp(kernel, out=kernel)
        sums = np.array(
            [
                model.dual_coef_[:, end - count : end] @ kernel[end - count : end]
                for count, end in zip(model.n_support_, class_ends, strict=True)
            ]
        )
        scores = (sums[first, second - 1] + sums[second, first]).T + model.intercept_
        votes = np.float32(scores <= 0) @ incidence + np.arange(n_classes)[::-1]
        return votes.argmax(axis=1)

    return predict, len(vectors)
