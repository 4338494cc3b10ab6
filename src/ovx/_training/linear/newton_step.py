"""Solving for Newton steps by conjugate gradients or by a Hessian factorization."""

import numpy as np

from ovx._core import SQUARED_HINGE_LOSS, SQUARED_LOSS
from ovx._training.linear.duality_gap import dot_columns
from ovx._training.linear.hessian_factorization import (
    FactorizedHessian,
    HessianCache,
    estimate_factorization_ns,
)
from ovx._training.linear.objective import Objective
from ovx._training.linear.problem_block import ProblemBlock
from ovx._utils.thread_pool import check_interrupt

_MAX_CG_ITERATIONS = 400  # conjugate gradient iteration limit per Newton step
_N_SAMPLED_ROWS = 512  # sample size for counting the rows with a nonzero Hessian


class NewtonStepSolver:
    """Runs conjugate gradients (CG), with the factorization time as its budget.

    If CG does not converge within that budget, the step is computed exactly. Run times
    are estimated from sizes and never measured, so fits are deterministic.
    """

    def __init__(
        self,
        block: ProblemBlock,
        objective: Objective,
        costs: np.ndarray,
        hessian_cache: HessianCache | None,
    ) -> None:
        self.block, self.design, self.objective = block, block.design, objective
        self.costs, self.hessian_cache = costs, hessian_cache
        self.is_exact = False  # whether the last step came from a factorization
        self.direct_solver_bias = 1.0  # increases while inexact steps fail to converge
        self.expected_iterations = 4.0  # predicted CG iterations of the next step
        self._active_row_counts: np.ndarray | None = None

    def compute_step(
        self,
        gradient: np.ndarray,
        hessians: np.ndarray,
        hessian_sums: np.ndarray,
        is_active: np.ndarray,
        rtol: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write the step of each active problem to `out`, and zeros for the others."""
        if self.objective.loss == SQUARED_HINGE_LOSS:
            hessians *= is_active  # The kernels skip rows with a zero Hessian.
        budget = self._estimate_iteration_budget(hessians, is_active)
        n_expected = self.expected_iterations
        if self.objective.loss == SQUARED_LOSS:  # one exact step reaches the minimum
            budget /= 2
            if self.design.is_sparse:  # few problems rarely amortize a factorization
                iterations_per_problem = 6 if self.hessian_cache else 2
                n_expected = max(n_expected, iterations_per_problem * is_active.sum())
            else:
                n_expected = max(n_expected, 20)
        self.is_exact = budget < n_expected * self.direct_solver_bias
        if not self.is_exact:
            # Normalized gradients stay within the range of float32.
            norms = np.sqrt(dot_columns(gradient, gradient)) + 1e-300
            penalty = self.objective.intercept_penalty or 0.0
            rhs = np.multiply(gradient, is_active / -norms, out=out)
            solution, iterate = self.block.start_conjugate_gradient(
                rhs, hessians, hessian_sums, penalty, rtol
            )
            for n_iterations in range(1, int(min(budget, _MAX_CG_ITERATIONS)) + 1):
                check_interrupt()
                if not iterate():
                    self.expected_iterations = n_iterations
                    break
            else:
                self.expected_iterations = 2 * n_iterations
                self.is_exact = budget <= _MAX_CG_ITERATIONS
                if not self.is_exact:
                    self.increase_direct_solver_bias()
            np.multiply(solution, norms, out=out)
        if self.is_exact:
            self.compute_exact_step(gradient, hessians, is_active, out)
        out[:, ~np.isfinite(out.sum(axis=0))] = 0

    def increase_direct_solver_bias(self) -> None:
        """Favor exact steps, and float64 for inexact ones, in later iterations."""
        self.direct_solver_bias = min(1.5 * self.direct_solver_bias, 1e9)

    def _estimate_iteration_budget(
        self, hessians: np.ndarray, is_active: np.ndarray
    ) -> float:
        """Estimate the run time of the exact steps, in units of CG iterations."""
        design = self.design
        if self._active_row_counts is None or self.objective.loss == SQUARED_HINGE_LOSS:
            stride = 1 + len(hessians) // _N_SAMPLED_ROWS
            self._active_row_counts = stride * (hessians[::stride] != 0).sum(axis=0)
        counts = self._active_row_counts[is_active].clip(max=design.n_rows)
        n_rows = min(counts.sum(), design.n_rows)
        iteration_ns = self.block.estimate_iteration_ns(n_rows)
        fraction = 1.0
        if self.hessian_cache:  # one factorization is amortized over all problems
            fraction, counts = len(counts) / self.hessian_cache.n_problems, counts[:1]
        return fraction * estimate_factorization_ns(design, counts) / iteration_ns

    def compute_exact_step(
        self,
        gradient: np.ndarray,
        hessians: np.ndarray,
        is_active: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write the exact step of each active problem to `out`."""
        design, penalty = self.design, self.objective.intercept_penalty
        if cache := self.hessian_cache:
            hessian = cache.get_hessian(design, 2 * abs(self.costs[:, 0]), penalty)
            out[:] = hessian.solve(gradient * -1.0 * is_active)
            return
        out[:] = 0
        for lane in np.flatnonzero(is_active):
            check_interrupt()
            diagonal = hessians[:, lane]
            if self.objective.loss == SQUARED_LOSS:  # One float64 step is exact.
                diagonal = 2 * abs(self.costs[:, lane])
            hessian = FactorizedHessian(design, diagonal, penalty)
            out[:, [lane]] = hessian.solve(-gradient[:, [lane]])
