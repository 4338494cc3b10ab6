"""X in the memory layouts that the joint solver uses."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._core import PROBLEM_BLOCK_SIZE
from ovx._kernels.dispatch import FLOAT32, FLOAT64, get_solver_module
from ovx._utils.memory import allocate_aligned_zeros

# The preconditioner is the identity plus this multiple of the Hessian's diagonal.
_PRECONDITIONER_WEIGHT = 0.01


def round_up_to_block(count: int) -> int:
    return -(-count // PROBLEM_BLOCK_SIZE) * PROBLEM_BLOCK_SIZE


def _compute_robust_center(X: np.ndarray) -> np.ndarray:
    """Return the column means, clipped to the middle two thirds of a row sample.

    Subtracting an outlier-dominated mean would cause catastrophic cancellation.
    """
    sample = np.sort(X[:: max(1, len(X) // 32)], axis=0)  # about 32 rows
    n_trimmed = (len(sample) + 1) // 6
    means = np.einsum("ij->j", X, dtype=FLOAT64) / len(X)
    return means.clip(sample[n_trimmed], sample[-1 - n_trimmed])


class DesignMatrix:
    """A CSR matrix, or a dense one that is padded and, for conditioning, centered.

    A weight matrix has `n_columns + 1` rows, of which the last is the intercept of the
    centered data.
    """

    def __init__(self, X: Any, has_intercept: bool) -> None:
        self.X, (self.n_rows, self.n_features) = X, X.shape
        self.is_sparse, self.has_intercept = sp.issparse(X), has_intercept
        self.n_columns = X.shape[1] if self.is_sparse else round_up_to_block(X.shape[1])
        self.center = np.zeros(self.n_columns)
        if has_intercept and not self.is_sparse:
            self.center[: self.n_features] = _compute_robust_center(X)
        # The zero row of the uncentered X. Its score is the model's intercept.
        self.origin = np.hstack((-self.center, 1.0))
        self.values_float64 = self._convert_values(FLOAT64)

    def _convert_values(self, dtype: np.dtype) -> np.ndarray:
        if self.is_sparse:
            return self.X.data.astype(dtype, copy=False)
        values = allocate_aligned_zeros((self.n_rows, self.n_columns), dtype)
        center, out = self.center[: self.n_features], values[:, : self.n_features]
        np.subtract(self.X, center, out=out, casting="same_kind")
        return values

    @cached_property
    def values_float32(self) -> np.ndarray:
        return self._convert_values(FLOAT32)

    def _get_values(self, dtype: np.dtype) -> np.ndarray:
        return self.values_float64 if dtype == FLOAT64 else self.values_float32

    def get_matrix(self, dtype: np.dtype) -> Any:
        """Return X for NumPy and SciPy: centered, but not padded."""
        if self.is_sparse:
            return self._build_csr(self._get_values(dtype))
        return self._get_values(dtype)[:, : self.n_features]

    def _build_csr(self, values: np.ndarray) -> Any:
        """Return a matrix of `values` with the sparsity pattern of X."""
        return sp.csr_array((values, self.X.indices, self.X.indptr), self.X.shape)

    @cached_property
    def preconditioner_scales(self) -> np.ndarray:
        """One scale for each weight. A negative scale fixes the weight at 0."""
        values = self.values_float64
        if self.is_sparse:
            squares = np.bincount(self.X.indices, values**2, self.n_columns)
        else:
            squares = np.einsum("ij,ij->j", values, values)
        intercept = 1 if self.has_intercept else -1
        return _PRECONDITIONER_WEIGHT * np.hstack((squares / self.n_rows, intercept))

    @cached_property
    def row_norms(self) -> np.ndarray:
        values = self.values_float64
        if self.is_sparse:
            return np.sqrt(self._build_csr(values**2) @ np.ones(self.n_columns))
        return np.sqrt(np.einsum("ij,ij->i", values, values))

    @cached_property
    def uncentered_csr(self) -> tuple[Any, np.ndarray]:
        """The uncentered X as float32 CSR for random access, and squared row norms."""
        if self.is_sparse:
            X, squares = self.get_matrix(FLOAT32), self.row_norms**2
        else:
            values = np.ascontiguousarray(self.X, FLOAT32)
            indices = np.tile(np.arange(self.n_features, dtype=np.int32), self.n_rows)
            indptr = np.arange(0, values.size + 1, self.n_features)
            shape = self.n_rows, self.n_columns
            X = sp.csr_array((values.ravel(), indices, indptr), shape)
            squares = np.einsum("ij,ij->i", values, values)
        return get_solver_module(FLOAT32).CheckedCsrMatrix(X), squares.astype(FLOAT32)

    def create_kernel(self, dtype: np.dtype, dense_rows: Any = slice(None)) -> Any:
        """Return the kernel that multiplies by X with an appended column of ones.

        `dense_rows` selects rows of a dense X.
        """
        module, values = get_solver_module(dtype), self._get_values(dtype)[dense_rows]
        cls = module.CsrInputStage if self.is_sparse else module.DenseInputStage
        stage, X = cls(self.n_columns), self.X
        stage.bind((values, X.indices, X.indptr) if self.is_sparse else values)
        return module.DesignMatrixKernel(stage)
