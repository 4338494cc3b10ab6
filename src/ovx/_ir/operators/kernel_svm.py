"""Kernel SVMs, which evaluate the kernel once for each distinct support vector."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ovx._ir.errors import UnsupportedModelError, check_array, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._ir.operators.model import (
    N_PROBE_ROWS,
    CsrArrays,
    ModelOperator,
    count_outputs,
    scatter_outputs,
)
from ovx._ir.operators.scaling import ModelInput
from ovx._kernels.dispatch import FLOAT64, get_kernel_module
from ovx._runtime.cost_model import SCORE_SECONDS, CostEstimate, estimate_product_cost
from ovx._runtime.plan import PlanNode

# |x|^2 - 2 x.s + |s|^2 has an error of about 1e-16 |s|^2, which times gamma is the
# kernel's relative error. If gamma |s|^2 exceeds this, compute |x - s|^2 directly.
_MAX_GAMMA_TIMES_NORM = 1e3
_ALWAYS_DENSIFIED_VALUES, _MAX_DENSIFIED_VALUES = 1 << 20, 1 << 25
_MAX_EXPANSION = 64  # dense values per stored value; above it, libsvm is faster


@dataclass(frozen=True, eq=False)
class KernelSVM(ModelOperator):
    """`kernel(x, support_vectors) @ coefficients + intercepts`, in float64."""

    path = "kernel"

    kernel: str  # "poly", "rbf" or "sigmoid"
    gammas: np.ndarray  # shape (n_outputs,)
    coef0: float
    degree: int
    support_vectors: np.ndarray | CsrArrays
    coefficients: CsrArrays
    intercepts: np.ndarray
    squared_norms: np.ndarray | None = None  # If None, compute |x - s|^2 directly.

    def __post_init__(self) -> None:
        super().__post_init__()
        shape, n_vectors = self.support_vectors.shape, self.coefficients.shape[0]
        check_value("support_vectors.shape", shape, shape[:-1] == (n_vectors,))
        check_array("gammas", self.gammas, (self.n_outputs,))
        check_array("intercepts", self.intercepts, (self.n_outputs,))
        if self.squared_norms is not None:
            check_array("squared_norms", self.squared_norms, (n_vectors,))

    @property
    def n_outputs(self) -> int:
        return self.coefficients.shape[1]

    @property
    def n_features(self) -> int:
        return self.support_vectors.shape[1]

    @property
    def merge_key(self) -> Hashable:
        is_sparse = isinstance(self.support_vectors, CsrArrays)
        return self.kernel, self.coef0, self.degree, self.n_features, is_sparse

    def fold_output_affine(self, scale: float, shift: float) -> Self:
        coefficients = replace(self.coefficients, data=self.coefficients.data * scale)
        intercepts = self.intercepts * scale + shift
        return replace(self, coefficients=coefficients, intercepts=intercepts)

    def generate_probe_inputs(
        self, threshold: float, rng: np.random.Generator, allows_sparse: bool
    ) -> Any:
        """Interpolate between the classes, whose support vectors are consecutive."""
        coefficients, vectors = self.coefficients, self.support_vectors
        entries = np.flatnonzero(coefficients.indices == 0)
        rows = coefficients.indptr.searchsorted(entries, "right") - 1
        first, second = rng.integers(-(-len(rows) // 2), size=(2, N_PROBE_ROWS))
        fraction = rng.uniform(0.3, 0.45)  # the midpoint could be an exact tie
        X = vectors.to_scipy() if isinstance(vectors, CsrArrays) else vectors
        X = fraction * X[rows[first]] + (1 - fraction) * X[rows[-1 - second]]
        if sp.issparse(X):  # libsvm requires int32 indices
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X

    @classmethod
    def merge(cls, operators: dict[int, Self], constant_signs: dict[int, int]) -> Self:
        n_outputs, parts = count_outputs(operators, constant_signs), operators.values()
        first = next(iter(parts))
        vectors, vector_indices = _deduplicate([part.support_vectors for part in parts])
        rows = [
            indices.repeat(np.diff(part.coefficients.indptr))
            for part, indices in zip(parts, vector_indices, strict=True)
        ]
        columns = [start + op.coefficients.indices for start, op in operators.items()]
        values = np.concatenate([part.coefficients.data for part in parts])
        coefficients = sp.csr_array(
            (values, (np.concatenate(rows), np.concatenate(columns))),
            (vectors.shape[0], n_outputs),
        )
        gammas = [part.gammas for part in parts]
        merged_gammas = scatter_outputs(operators, gammas, n_outputs, first.gammas[0])
        norms = _compute_squared_norms(vectors)
        is_ill_conditioned = first.kernel == "rbf" and (
            merged_gammas.max() * norms.max() > _MAX_GAMMA_TIMES_NORM
        )
        if sp.issparse(vectors):
            vectors = _choose_storage(vectors, is_ill_conditioned)
        intercepts = [part.intercepts for part in parts]
        return replace(
            first,
            gammas=merged_gammas,
            support_vectors=vectors,
            coefficients=CsrArrays.from_scipy(coefficients, FLOAT64),
            intercepts=scatter_outputs(operators, intercepts, n_outputs, 0.0),
            squared_norms=None if is_ill_conditioned else norms,
            constant_signs=constant_signs,
        )

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features = ModelInput(context, node.inputs[0])
        kernels = get_kernel_module(FLOAT64)
        vectors = self.get_derived(
            (kernels.SupportVectors, features.is_sparse),
            lambda: self._build_support_vectors(features.is_sparse),
        )
        coefficients = self.get_derived(
            kernels.CheckedCsrMatrix,
            lambda: kernels.CheckedCsrMatrix(self.coefficients),
        )
        return features.lower(self.n_features, FLOAT64, FLOAT64).append_stage(
            kernels.KernelSVMStage,
            coefficients,
            self.get_intercepts(self.intercepts, FLOAT64),
            vectors,
            n_columns=self.n_outputs,
            cost=CostEstimate(self._estimate_row_seconds()),
        )

    def _build_support_vectors(self, is_input_sparse: bool) -> Any:
        vectors, columns = self.support_vectors, None
        if is_input_sparse and isinstance(vectors, CsrArrays) and len(vectors.indices):
            # Scratch memory then grows with the columns in use, not with n_features.
            columns, indices = np.unique(vectors.indices, return_inverse=True)
            shape = vectors.shape[0], len(columns)
            vectors = replace(vectors, indices=indices.astype(np.int32), shape=shape)
        parameters = self.kernel, self.gammas, self.coef0, self.degree
        return get_kernel_module(FLOAT64).SupportVectors(
            vectors, self.squared_norms, *parameters, columns
        )

    def _estimate_row_seconds(self) -> float:
        vectors, n_terms = self.support_vectors, len(self.coefficients.data)
        is_sparse = isinstance(vectors, CsrArrays)
        n_stored = len(vectors.data) if isinstance(vectors, CsrArrays) else vectors.size
        # Outputs with the same gamma share the kernel value of each support vector.
        n_evaluations = vectors.shape[0] if np.ptp(self.gammas) == 0 else n_terms
        product_seconds = estimate_product_cost(n_stored, FLOAT64, is_sparse).per_value
        return product_seconds + (n_evaluations + n_terms / 4) * SCORE_SECONDS


def _deduplicate(matrices: list[Any]) -> tuple[Any, list[np.ndarray]]:
    """Return the unique rows of `matrices`, and each matrix's inverse indices."""
    index_by_key: dict[bytes, int] = {}
    indices, blocks = [], []
    for matrix in matrices:
        n_previous = len(index_by_key)
        if isinstance(matrix, CsrArrays):
            columns, values, indptr = matrix.indices, matrix.data, matrix.indptr
            rows = map(slice, indptr[:-1], indptr[1:])
            keys = [columns[row].tobytes() + values[row].tobytes() for row in rows]
            matrix = matrix.to_scipy()
        else:
            matrix = np.ascontiguousarray(matrix, FLOAT64)
            keys = matrix.view(f"V{8 * matrix.shape[1]}").ravel().tolist()
        indices.append(
            np.array([index_by_key.setdefault(key, len(index_by_key)) for key in keys])
        )
        unique_indices, first_rows = np.unique(indices[-1], return_index=True)
        blocks.append(matrix[first_rows[unique_indices >= n_previous]])
    is_sparse = sp.issparse(blocks[0])
    return sp.vstack(blocks, format="csr") if is_sparse else np.vstack(blocks), indices


def _compute_squared_norms(vectors: Any) -> np.ndarray:
    if not sp.issparse(vectors):
        return np.einsum("ij,ij->i", vectors, vectors)
    rows = np.arange(vectors.shape[0]).repeat(np.diff(vectors.indptr))
    return np.bincount(rows, vectors.data**2, vectors.shape[0]).astype(FLOAT64)


def _choose_storage(vectors: Any, requires_dense: bool) -> np.ndarray | CsrArrays:
    size = vectors.shape[0] * vectors.shape[1]
    max_size = max(_ALWAYS_DENSIFIED_VALUES, _MAX_EXPANSION * vectors.nnz)
    if requires_dense and size > min(max_size, _MAX_DENSIFIED_VALUES):
        raise UnsupportedModelError(
            "the sparse support vectors are too large to densify for exact distances"
        )
    if requires_dense or vectors.nnz > size / 2:
        return vectors.toarray()
    return CsrArrays.from_scipy(vectors, FLOAT64)
