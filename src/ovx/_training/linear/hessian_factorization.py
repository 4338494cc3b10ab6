"""Exact Newton steps from a factorization of the Hessian.

With the intercept eliminated, the Hessian is `I + M.T @ M`. M holds the rows of X,
centered on their mean weighted by `hessians`, and scaled by `sqrt(hessians)`. The
factorization uses the smaller dimension of M, rows or features, which is limited to
4,096 for sparse X. Cholesky is fast but squares the condition number, so QR replaces it
if the precision loss exceeds `_MAX_CANCELLATION`. Ridge problems with equal row weights
share one factorization.
"""

import operator
import threading
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, qr

from ovx._inputs.array import to_dense
from ovx._kernels.dispatch import FLOAT64
from ovx._training.linear.design_matrix import DesignMatrix

LinearMap = Callable[[np.ndarray], np.ndarray]

_MAX_CANCELLATION = 1e11  # retains 5 significant digits; each Newton step adds 5
_MAX_WOODBURY_TRACE = 1e14  # A larger trace cancels all digits in the Woodbury formula.
_MAX_SPARSE_FACTOR_SIZE = 4096  # No limit for dense X, which is larger than its factor.
_MAX_DENSIFIED_VALUES = 1 << 24
_CHUNK_VALUES = 1 << 16  # A chunk of this size fits in the CPU cache.


def _should_factorize_rows(n_rows: Any, n_features: int) -> Any:
    """Whether to factorize `M @ M.T`. With few features, `M.T @ M` is always cheap."""
    return (n_rows < n_features) & (n_features > 64)


def _estimate_gram_ns(design: DesignMatrix, n_rows: Any) -> tuple[Any, Any]:
    """Estimate the nanoseconds for the Gram matrix by a (dense, sparse) product.

    The constants here and in `estimate_factorization_ns` are approximate timings of
    BLAS and SciPy.
    """
    n_values, size = n_rows * design.n_features, np.minimum(n_rows, design.n_features)
    dense_ns = n_values * (2 + size / 60)
    if not design.is_sparse:
        return dense_ns, np.inf
    density = design.X.nnz / design.n_rows / design.n_features
    sparse_ns = 4e5 + 8.0 * size**2 + n_values * density * (30 + 5 * size * density)
    is_wide = _should_factorize_rows(n_rows, design.n_features)
    is_too_large = is_wide & (n_values > _MAX_DENSIFIED_VALUES)
    return np.where(is_too_large, np.inf, dense_ns), sparse_ns


def estimate_factorization_ns(design: DesignMatrix, row_counts: np.ndarray) -> float:
    """Estimate the nanoseconds to factorize one Hessian for each of `row_counts`."""
    sizes = np.minimum(row_counts, design.n_features).astype(float)
    if design.is_sparse and sizes.max() > _MAX_SPARSE_FACTOR_SIZE:
        return np.inf
    gram_ns = np.minimum(*_estimate_gram_ns(design, row_counts))
    return float(np.sum((1e5 if design.is_sparse else 4e4) + gram_ns + sizes**3 / 120))


def _factorize_cholesky(gram: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the upper factor of `I + gram`, and whether it is numerically accurate."""
    gram.flat[:: len(gram) + 1] += 1
    diagonal = gram.diagonal().copy()
    upper, info = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    is_accurate = diagonal < _MAX_CANCELLATION * upper.diagonal() ** 2
    return upper, not info and bool(is_accurate.all())


def _factorize_qr(chunks: Iterator[np.ndarray], size: int) -> np.ndarray:
    """Return the upper factor of `I + M.T @ M`, given `chunks` of the rows of M."""
    upper = np.eye(size)
    for chunk in chunks:
        rows = np.vstack((upper, chunk))
        # Sort by decreasing magnitude, or rounding errors would dominate small rows.
        rows = rows[np.argsort(-abs(rows).max(axis=1))]
        upper = qr(rows, mode="raw", check_finite=False)[1]
    return upper


def _make_cholesky_solver(upper: np.ndarray) -> LinearMap:
    return lambda rhs: lapack.dpotrs(upper, rhs)[0]


def _make_woodbury_solver(
    gram: np.ndarray, matmul: LinearMap, rmatmul: LinearMap
) -> LinearMap:
    """Return a solver that uses `inv(I + M.T @ M) = I - M.T @ inv(I + gram) @ M`.

    `gram` is `M @ M.T`. `matmul` multiplies by M, and `rmatmul` by its transpose.
    """
    # Iterative refinement recovers the digits that the subtraction cancels.
    n_refinements = 0 if gram.trace() < 1e6 else 2
    solve_gram = _make_cholesky_solver(_factorize_cholesky(gram)[0])

    def solve(rhs: np.ndarray) -> np.ndarray:
        solution = rhs - rmatmul(solve_gram(matmul(rhs)))
        for _ in range(n_refinements):
            residual = rhs - solution - rmatmul(matmul(solution))
            solution += residual - rmatmul(solve_gram(matmul(residual)))
        return solution

    return solve


class FactorizedHessian:
    """The Hessian of one problem, given the second derivative of each row's loss."""

    def __init__(
        self,
        design: DesignMatrix,
        hessians: np.ndarray,
        intercept_penalty: float | None,
    ) -> None:
        self.n_features, self.X = design.n_features, design.get_matrix(FLOAT64)
        hessians = hessians[: design.n_rows].astype(float)
        if not hessians.all():
            active_rows = np.flatnonzero(hessians)
            self.X, hessians = self.X[active_rows], hessians[active_rows]
        self.row_scales = np.sqrt(hessians)[:, None]
        self.mean, self.intercept_hessian = np.zeros(self.n_features), np.inf
        # The intercept penalty is equivalent to one more row, at the origin.
        self.origin = design.origin[: self.n_features]
        self.origin_scale = (intercept_penalty or 0) ** 0.5
        if intercept_penalty is not None:
            self.intercept_hessian = hessians.sum() + intercept_penalty
            weighted_sum = hessians @ self.X + intercept_penalty * self.origin
            self.mean = weighted_sum / self.intercept_hessian
        dense_ns, sparse_ns = _estimate_gram_ns(design, len(hessians))
        use_sparse = sparse_ns < dense_ns
        if _should_factorize_rows(len(hessians), self.n_features):
            self._solve = self._factorize_rows(use_sparse, np.isfinite(dense_ns))
        else:
            self._solve = self._factorize_features(use_sparse)

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Return `inv(H) @ rhs`, where `rhs` has the layout of a weight matrix."""
        solution, intercept_rhs = np.zeros_like(rhs), rhs[-1]
        weight_rhs = rhs[: self.n_features] - self.mean[:, None] * intercept_rhs
        solution[: self.n_features] = weights = self._solve(weight_rhs)
        solution[-1] = intercept_rhs / self.intercept_hessian - self.mean @ weights
        return solution

    def _iter_chunks(self, chunk_size: int) -> Iterator[np.ndarray]:
        """Yield M as dense chunks of `chunk_size` rows, after a row for the origin."""
        n_rows = len(self.row_scales)
        for start in range(0, max(1, n_rows), chunk_size):
            rows = slice(start, start + chunk_size)
            X = to_dense(self.X if chunk_size >= n_rows else self.X[rows])
            chunk = np.empty((len(X) + 1, self.n_features))
            np.subtract(X, self.mean, out=chunk[1:])
            chunk[1:] *= self.row_scales[rows]
            chunk[0] = 0 if start else self.origin_scale * (self.origin - self.mean)
            yield chunk

    def _factorize_features(self, use_sparse: bool) -> LinearMap:
        chunk_size = max(_CHUNK_VALUES // self.n_features, 4 * self.n_features)
        if use_sparse:
            X_scaled = self.X.multiply(self.row_scales).tocsr()
            gram = (X_scaled.T @ X_scaled).toarray()
            raw_diagonal = gram.diagonal().copy()
            if self.mean.any():
                gram -= np.outer(self.intercept_hessian * self.mean, self.mean)
            upper, is_accurate = _factorize_cholesky(gram)
            is_accurate &= all(raw_diagonal < _MAX_CANCELLATION * upper.diagonal() ** 2)
        else:
            grams = (chunk.T @ chunk for chunk in self._iter_chunks(chunk_size))
            upper, is_accurate = _factorize_cholesky(reduce(operator.iadd, grams))
        if not is_accurate:
            upper = _factorize_qr(self._iter_chunks(chunk_size), self.n_features)
        return _make_cholesky_solver(upper)

    def _factorize_rows(self, use_sparse: bool, can_densify: bool) -> LinearMap:
        if use_sparse:
            gram, matmul, rmatmul = self._build_sparse_products()
            if gram.trace() < _MAX_WOODBURY_TRACE or not can_densify:
                return _make_woodbury_solver(gram, matmul, rmatmul)
        M = next(self._iter_chunks(len(self.row_scales) + 1))
        if np.vdot(M, M) < _MAX_WOODBURY_TRACE:
            return _make_woodbury_solver(M @ M.T, M.__matmul__, M.T.__matmul__)
        Q, R = qr(M.T, mode="economic", check_finite=False)
        solve_reduced = _make_cholesky_solver(_factorize_qr(iter([R.T]), len(R)))

        def solve_in_basis(rhs: np.ndarray) -> np.ndarray:
            coordinates = Q.T @ rhs
            # Rounding leaves a component of `complement` in the span of Q.
            complement = rhs - Q @ coordinates
            return complement + Q @ (solve_reduced(coordinates) - Q.T @ complement)

        return solve_in_basis

    def _build_sparse_products(self) -> tuple[np.ndarray, LinearMap, LinearMap]:
        """Return `M @ M.T` and the products by M and `M.T`, without densifying X."""
        zero_row = sp.csr_array((1, self.n_features))
        X_scaled = sp.csr_array(sp.vstack((self.X.multiply(self.row_scales), zero_row)))
        scales = np.vstack((self.row_scales, [[self.origin_scale]]))
        gram, mean = (X_scaled @ X_scaled.T).toarray(), self.mean[:, None]
        shift = X_scaled @ mean - scales * (self.mean @ self.mean) / 2
        gram -= np.hstack((shift, scales)) @ np.hstack((scales, shift)).T
        return (
            gram,
            lambda rhs: X_scaled @ rhs - scales * (mean.T @ rhs),
            lambda rhs: X_scaled.T @ rhs - mean * (scales.T @ rhs),
        )


class HessianCache:
    """The shared Hessian of ridge problems with equal row weights, factorized once."""

    def __init__(self, n_problems: int) -> None:
        self.n_problems, self._lock = n_problems, threading.Lock()
        self._hessian: FactorizedHessian | None = None

    def get_hessian(
        self,
        design: DesignMatrix,
        hessians: np.ndarray,
        intercept_penalty: float | None,
    ) -> FactorizedHessian:
        with self._lock:
            if self._hessian is None:
                self._hessian = FactorizedHessian(design, hessians, intercept_penalty)
            return self._hessian
