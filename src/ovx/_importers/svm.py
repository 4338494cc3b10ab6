"""libsvm's classifiers, which have a binary model for each pair of classes."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._importers.registry import (
    ImportedClassifier,
    get_fitted_array,
    register_classifier,
)
from ovx._inputs.array import compute_indptr, to_dense
from ovx._ir.calibration import apply_platt_scaling
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.kernel_svm import KernelSVM
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.model import CsrArrays
from ovx._ir.operators.pairwise import count_pairs
from ovx._ir.operators.scaling import RequireDense
from ovx._ir.outputs import build_libsvm_outputs
from ovx._ir.scores import Scores
from ovx._kernels.dispatch import FLOAT64

_ALWAYS_DENSE_WEIGHTS = 1 << 20
# Replaces an intercept of 0, so that far from all support vectors the raw score is
# positive: libsvm predicts the higher class index at a score of 0.
_TINY_INTERCEPT = 1e-300

# The indices of the support vectors that a pair uses, and their dual coefficients.
_Expansion = tuple[np.ndarray, np.ndarray]


@register_classifier("SVC", "NuSVC")
def import_svm(svm: Any, features: Node) -> ImportedClassifier:
    if svm.kernel not in ("linear", "rbf", "poly", "sigmoid"):
        raise UnsupportedModelError("the SVM's kernel is precomputed or callable")
    is_pairwise_decision = svm.decision_function_shape == "ovo"
    if is_pairwise_decision and svm.break_ties:
        raise UnsupportedModelError(
            'the SVM has break_ties=True with decision_function_shape="ovo"'
        )
    n_classes = len(get_fitted_array(svm, "classes_"))
    n_pairs, vectors = count_pairs(n_classes), get_fitted_array(svm, "support_vectors_")
    if len(counts := get_fitted_array(svm, "_n_support")) != n_classes:
        raise UnsupportedModelError("the SVM has a zero-weight class")
    # libsvm's scores are positive for the lower class index.
    dual = to_dense(-get_fitted_array(svm, "_dual_coef_", n_classes - 1))
    intercepts = -get_fitted_array(svm, "_intercept_", n_pairs).astype(FLOAT64)
    if not (
        vectors.ndim == dual.ndim == 2
        and min(*vectors.shape, counts.min()) > 0
        and dual.shape[1] == vectors.shape[0] == counts.sum()
    ):
        raise UnsupportedModelError(
            "the SVM's coefficients do not match its support vectors"
        )
    if is_binary := n_pairs == 1:
        intercepts[0] = intercepts[0] or _TINY_INTERCEPT
    if not sp.issparse(vectors):
        message = (
            f"cannot use sparse input in {type(svm).__name__!r} trained on dense data"
        )
        features = RequireDense(message)(features)
    expansions = list(_iter_expansions(dual, counts))
    if svm.kernel == "linear":
        weights = _compute_linear_weights(vectors, expansions, n_classes)
        raw = Linear(weights, intercepts, FLOAT64)(features)
    else:
        raw = _build_kernel_operator(svm, vectors, expansions, intercepts)(features)
    probabilities = None
    slopes, offsets = (vars(svm).get(name, ()) for name in ("_probA", "_probB"))
    if hasattr(svm, "predict_proba") and len(slopes) == len(offsets) == n_pairs:
        table = np.column_stack((-slopes, offsets))[:, :, None]
        probabilities = apply_platt_scaling(raw, table, is_binary)
    scores = Scores(
        raw,
        probabilities,
        is_threshold_inclusive=is_binary,
        has_shared_activation=probabilities is None,
    )
    if is_binary:
        return scores
    return build_libsvm_outputs(scores, bool(svm.break_ties), is_pairwise_decision)


def _iter_expansions(dual: np.ndarray, counts: np.ndarray) -> Iterator[_Expansion]:
    """Yield each pair's expansion. `dual` has shape (n_classes - 1, n_vectors)."""
    # The support vectors are grouped by class.
    class_indices = np.split(np.arange(dual.shape[1]), np.cumsum(counts)[:-1])
    for earlier, later in combinations(range(len(counts)), 2):
        first, second = class_indices[earlier], class_indices[later]
        values = np.concatenate((dual[later - 1, first], dual[earlier, second]))
        is_used = (values != 0) | (not values.any())
        yield np.concatenate((first, second))[is_used], values[is_used]


def _compute_linear_weights(
    vectors: Any, expansions: list[_Expansion], n_classes: int
) -> Any:
    """Return the (n_pairs, n_features) weights, as CSR if large and sparse."""
    n_weights = len(expansions) * vectors.shape[1]
    if sp.issparse(vectors) and n_weights > max(
        _ALWAYS_DENSE_WEIGHTS, 8 * vectors.nnz * (n_classes - 1)
    ):
        rows = [sp.csr_array(v[None]) @ sp.csr_array(vectors[i]) for i, v in expansions]
        return sp.vstack(rows, format="csr")
    weights = np.empty((len(expansions), vectors.shape[1]))
    for row, (indices, values) in zip(weights, expansions, strict=True):
        uses_all = len(indices) == vectors.shape[0]
        row[:] = (vectors if uses_all else vectors[indices]).T @ values
    return weights


def _build_kernel_operator(
    svm: Any, vectors: Any, expansions: list[_Expansion], intercepts: np.ndarray
) -> KernelSVM:
    rows, values = map(np.concatenate, zip(*expansions, strict=True))
    shape = n_vectors, n_pairs = vectors.shape[0], len(expansions)
    pairs = np.arange(n_pairs, dtype=np.int32).repeat([len(i) for i, _ in expansions])
    order = np.argsort(rows, kind="stable")
    indptr = compute_indptr(np.bincount(rows, minlength=n_vectors)).astype(np.int64)
    return KernelSVM(
        svm.kernel,
        np.full(n_pairs, float(svm._gamma)),
        float(svm.coef0),
        int(svm.degree),
        CsrArrays.from_scipy(vectors.tocsr(), FLOAT64)
        if sp.issparse(vectors)
        else vectors,
        CsrArrays(values[order].astype(FLOAT64), pairs[order], indptr, shape),
        intercepts,
    )
