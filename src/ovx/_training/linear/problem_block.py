"""The solver's passes over X, for a block of problems or for a single problem."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._core import PROBLEM_BLOCK_SIZE
from ovx._kernels.dispatch import FLOAT64, get_solver_module
from ovx._training.linear.design_matrix import DesignMatrix, round_up_to_block
from ovx._utils.memory import allocate_aligned_zeros

_DESCENT_SPEEDUP = 4  # Newton time / dual descent time, for a logistic block


class ProblemBlock:
    """Problems that each occupy one SIMD lane, and one column of every array.

    `matmul(weights, out)` multiplies by the design matrix, and `rmatmul(values, out)`
    by its transpose.
    """

    n_lanes = PROBLEM_BLOCK_SIZE

    def __init__(self, design: DesignMatrix) -> None:
        self.design, self.n_rows = design, design.n_rows
        kernel = design.create_kernel(FLOAT64)
        self.matmul, self.rmatmul = kernel.matmul, kernel.rmatmul
        self._workspace = np.empty(0, bool)

    def reduce_rows(self, kernel: Callable, *arrays: np.ndarray) -> np.ndarray:
        """Run a loss `kernel` on `arrays`, and return its sums for each problem."""
        return kernel(*arrays)

    def estimate_iteration_ns(self, n_rows: int) -> float:
        """Estimate the nanoseconds of a conjugate gradient iteration on `n_rows`."""
        design = self.design
        if design.is_sparse:
            row_cost = 1.5 * design.X.nnz / self.n_rows
        else:
            row_cost = design.n_columns / 3
        return 2e3 + n_rows * (10 + row_cost) + 20 * design.n_columns

    def start_conjugate_gradient(
        self,
        rhs: np.ndarray,
        hessians: np.ndarray,
        hessian_sums: np.ndarray,
        intercept_penalty: float,
        rtol: np.ndarray,
    ) -> tuple[np.ndarray, Callable[[], bool]]:
        """Set up `H @ solution = rhs`, and return `solution` and a step function.

        Each call of the function updates `solution` in place, and returns whether a
        relative residual still exceeds `rtol`.
        """
        design, dtype = self.design, hessians.dtype
        if self._workspace.dtype != dtype:
            self._workspace = allocate_aligned_zeros((5, *rhs.shape), dtype)
        self._workspace[1] = rhs
        rows: Any = slice(None)
        # Drop the rows whose Hessian is zero. The sparse kernel already skips them.
        if not design.is_sparse and not hessians[::16].any(axis=1).all():
            active_rows = np.flatnonzero(hessians.any(axis=1))
            rows = active_rows if 0 < len(active_rows) < len(hessians) / 2 else rows
        solver = get_solver_module(dtype).ConjugateGradientSolver(
            design.create_kernel(dtype, rows),
            self._workspace,
            hessians[rows],
            design.origin.astype(dtype),
            intercept_penalty,
            design.preconditioner_scales.astype(dtype),
            hessian_sums.astype(dtype),
            rtol.astype(dtype),
        )
        return self._workspace[0], solver.iterate


class SingleProblemBlock(ProblemBlock):
    """One problem, vectorized over its rows so that no SIMD lane is idle."""

    n_lanes = 1

    def __init__(self, design: DesignMatrix) -> None:
        self.design, self.n_rows = design, round_up_to_block(design.n_rows)
        self.matmul, self.rmatmul = self._create_products(FLOAT64)

    def _create_products(self, dtype: np.dtype) -> tuple[Callable, Callable]:
        matrix = self.design.get_matrix(dtype)
        matrix_T, (n_rows, n_features) = matrix.T, matrix.shape

        def matmul(weights: np.ndarray, out: np.ndarray) -> None:
            np.add(matrix @ weights[:n_features, 0], weights[-1], out=out[:n_rows, 0])

        def rmatmul(values: np.ndarray, out: np.ndarray) -> None:
            out[:n_features, 0] = matrix_T @ values[:n_rows, 0]
            out[n_features:], out[-1] = 0, values[:n_rows].sum()

        return matmul, rmatmul

    def reduce_rows(self, kernel: Callable, *arrays: np.ndarray) -> np.ndarray:
        n = PROBLEM_BLOCK_SIZE
        blocks = (a.reshape(-1, n) if a.ndim == 2 else a.repeat(n) for a in arrays)
        return kernel(*blocks).sum(axis=1, keepdims=True)

    def estimate_iteration_ns(self, n_rows: int) -> float:
        design, n_values = self.design, self.design.values_float64.size
        product_ns = 1.5 * design.X.nnz if design.is_sparse else n_values / 4
        return 3e4 + product_ns + 4 * (self.n_rows + design.n_columns)

    def start_conjugate_gradient(
        self,
        rhs: np.ndarray,
        hessians: np.ndarray,
        hessian_sums: np.ndarray,
        intercept_penalty: float,
        rtol: np.ndarray,
    ) -> tuple[np.ndarray, Callable[[], bool]]:
        dtype = hessians.dtype
        matmul, rmatmul = self._create_products(dtype)
        scales = self.design.preconditioner_scales[:, None]
        origin = self.design.origin[:, None].astype(dtype)
        diagonal = 1 + abs(scales) * hessian_sums
        preconditioner = ((scales >= 0) / diagonal).astype(dtype)
        solution, product = np.zeros((2, *rhs.shape), dtype)
        scores = np.zeros_like(hessians)

        def iterate(residual: np.ndarray) -> Iterator[bool]:
            direction = residual * preconditioner
            squared_norm = np.vdot(residual, direction)
            tolerance = squared_norm * rtol[0] ** 2
            while True:
                matmul(direction, scores)
                rmatmul(np.multiply(scores, hessians, out=scores), product)
                product[:-1] += direction[:-1]
                if penalty := intercept_penalty:
                    product[:] += penalty * np.vdot(origin, direction) * origin
                step_size = squared_norm / np.vdot(direction, product)
                solution[:] += step_size * direction
                residual -= step_size * product
                scaled_residual, old_norm = residual * preconditioner, squared_norm
                squared_norm = np.vdot(residual, scaled_residual)
                direction = scaled_residual + squared_norm / old_norm * direction
                yield squared_norm > tolerance

        return solution, iterate(rhs.astype(dtype)).__next__


def should_solve_as_block(
    X: Any, n_rows: int, sizes: list[int], uses_descent: bool
) -> bool:
    """Whether one block is estimated to be faster than solving problems separately.

    `sizes` are the problems' row counts, and `n_rows` is the size of their union.
    `uses_descent` favors a block, since a single logistic problem has no dual descent.
    """
    if len(sizes) == 1:
        return False
    row_cost = n_columns = X.shape[1]
    if sp.issparse(X):
        row_cost = 3 * X.nnz / X.shape[0]
        n_columns = min(n_columns, n_rows * row_cost / 3)
    # Nanoseconds per Newton step: Python overhead, the rows, and the weights.
    block_ns = 2e5 + n_rows * (170 + 4 * row_cost) + 400 * n_columns
    separate_ns = sum(2e5 + n * (15 + 3 * row_cost) + 30 * n_columns for n in sizes)
    return block_ns / (_DESCENT_SPEEDUP if uses_descent else 1) < separate_ns
