"""Newton's method with a line search, for linear problems that share one X."""

from functools import partial

import numpy as np

from ovx._core import LOGISTIC_LOSS, SQUARED_LOSS
from ovx._kernels.dispatch import FLOAT32, FLOAT64, get_solver_module
from ovx._training.linear import dual_coordinate_descent as dual_descent
from ovx._training.linear import duality_gap
from ovx._training.linear.duality_gap import dot_columns
from ovx._training.linear.hessian_factorization import HessianCache
from ovx._training.linear.newton_step import NewtonStepSolver
from ovx._training.linear.objective import MIN_RELATIVE_GAP, Objective
from ovx._training.linear.problem_block import ProblemBlock
from ovx._utils.memory import allocate_aligned_zeros
from ovx._utils.thread_pool import check_interrupt

# After this many iterations, a problem may be too ill-conditioned for inexact steps.
_MAX_TYPICAL_ITERATIONS = 30
_MAX_GAP_RATIO = 0.8  # Dual descent stops if `gap / previous_gap` exceeds this ratio.
# The relative residual of an inexact step: its maximum, its default minimum, and its
# minimum where the objective is approximately quadratic.
_MAX_RTOL, _MIN_RTOL, _MIN_QUADRATIC_RTOL = 0.5, 0.1, 1e-3
# A problem is near convergence if a step decreases the objective by at most
# `tolerance / divisor`, where the divisor depends on the step type.
_EXACT_STEP_DIVISOR, _INEXACT_STEP_DIVISOR = 4, 50
_LINE_SEARCH_RTOL = 0.1  # maximum ratio of final to initial directional derivative
_MAX_LINE_SEARCH_STEPS, _MAX_STEP_GROWTH = 80, 8


class NewtonSolver:
    """Minimizes `objective` for each column of `costs`, and stores the `weights`."""

    def __init__(
        self,
        block: ProblemBlock,
        objective: Objective,
        costs: np.ndarray,
        hessian_cache: HessianCache | None,
    ) -> None:
        self.block, self.design, shape = block, block.design, costs.shape
        self.kernels = get_solver_module(FLOAT64)
        self.objective, self.costs = objective, costs
        self.intercept_penalty = objective.intercept_penalty or 0.0
        self.step_solver = NewtonStepSolver(block, objective, costs, hessian_cache)
        self.weights, self.gradient, self.step = allocate_aligned_zeros(
            (3, self.design.n_columns + 1, block.n_lanes), FLOAT64
        )
        # `score_step` is the change of the scores under `step`. `_apply_step`
        # overwrites it with each row's loss derivative.
        self.scores, self.score_step = allocate_aligned_zeros((2, *shape), FLOAT64)
        # Inexact steps use this dtype, which becomes float64 if they fail to converge.
        self.hessians = allocate_aligned_zeros(shape, FLOAT32)
        self.hessian_sums = np.zeros(block.n_lanes)

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each problem's iteration count, and whether it provably converged."""
        objective, solver = self.objective, self.step_solver
        n_lanes = self.block.n_lanes
        lower_bound, total_decrease = self._initialize_step()
        step_sizes = np.ones(n_lanes)
        decrease, tolerance = np.full((2, n_lanes), np.inf)
        iteration_counts, is_converged = np.zeros(n_lanes, int), np.zeros(n_lanes, bool)
        is_active = ~is_converged
        for iteration in range(objective.max_iter + 1):
            needs_float64 = solver.is_exact or solver.direct_solver_bias > 2
            if needs_float64 and self.hessians.dtype != FLOAT64:
                self.hessians = allocate_aligned_zeros(self.costs.shape, FLOAT64)
            if iteration > 1 and (solver.is_exact or solver.direct_solver_bias > 1):
                self._recompute_scores(step_sizes, decrease > tolerance)
            value = self._apply_step(step_sizes)
            tolerance = self._compute_tolerance(value, total_decrease)
            gap = self._compute_gap(self.gradient)
            is_converged |= np.fmin(gap, value - lower_bound) <= tolerance
            is_active &= ~is_converged
            if not is_active.any() or iteration == objective.max_iter:
                break
            check_interrupt()
            iteration_counts += is_active
            # `rtol` is no smaller than `tolerance` requires, and a small `rtol` is
            # effective only where the objective is approximately quadratic.
            is_quadratic = (objective.loss == SQUARED_LOSS) | (decrease <= tolerance)
            min_rtol = np.where(is_quadratic, _MIN_QUADRATIC_RTOL, _MIN_RTOL)
            rtol = np.fmax(np.sqrt(tolerance / gap / 2), min_rtol).clip(max=_MAX_RTOL)
            derivatives = self.gradient, self.hessians, self.hessian_sums
            solver.compute_step(*derivatives, is_active, rtol, out=self.step)
            step_sizes, decrease, overshoot = self._search_line(is_active)
            total_decrease += decrease
            # Large features keep the gradient large even at the minimum, so the gap
            # is also evaluated at the dual point that the step predicts.
            divisor = _EXACT_STEP_DIVISOR if solver.is_exact else _INEXACT_STEP_DIVISOR
            is_near = is_active & (decrease <= tolerance / divisor)
            if is_near.any() and (solver.is_exact or (is_near == is_active).all()):
                is_converged |= self._check_step_gap(is_near, tolerance - overshoot)
                is_active &= ~is_converged
            if solver.is_exact and self.hessians.dtype == FLOAT64:
                is_active &= step_sizes > 0  # 0 means stagnation due to rounding.
            if (is_near & is_active).any() or iteration >= _MAX_TYPICAL_ITERATIONS:
                solver.increase_direct_solver_bias()
            if not is_active.any():
                self.weights += self.step * step_sizes
                break
        return iteration_counts, is_converged

    def _compute_tolerance(self, value: np.ndarray, decrease: np.ndarray) -> np.ndarray:
        """Return the absolute tolerance, or NaN (never met) if `value` overflowed."""
        # Under strong regularization the objective is insensitive to the weights, which
        # still determine the predictions. So the gap must also be small relative to
        # `decrease`.
        tolerance = self.objective.relative_gap * np.minimum(value, 100 * decrease)
        return np.where(value < np.inf, tolerance + MIN_RELATIVE_GAP * value, np.nan)

    def compute_intercepts(self, weights: np.ndarray) -> np.ndarray:
        """Return the intercepts of `weights` for the uncentered X."""
        return weights[-1] if self.design.is_sparse else self.design.origin @ weights

    def _dot_penalized(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the inner product for which the penalty of `w` is `<w, w> / 2`."""
        product = dot_columns(a[:-1], b[:-1])
        if penalty := self.intercept_penalty:
            product += penalty * self.compute_intercepts(a) * self.compute_intercepts(b)
        return product

    def _initialize_step(self) -> tuple[np.ndarray, np.ndarray]:
        """Set the first step. Return lower bounds on the minimum and the decrease."""
        if dual_descent.should_use_descent(self.design, self.objective, self.costs):
            lower_bound = self._run_dual_descent()
            return lower_bound, self._dot_penalized(self.step, self.step) / 2
        if self.objective.intercept_penalty is not None:
            self.score_step[:] = self.step[-1] = self._estimate_intercepts()
        return np.zeros(self.block.n_lanes), np.zeros(self.block.n_lanes)

    def _run_dual_descent(self) -> np.ndarray:
        """Set the first step by dual descent, and return the dual objective."""
        design, objective = self.design, self.objective
        descent = dual_descent.DualCoordinateDescent(
            design, objective, self.costs, self._estimate_intercepts()
        )
        kernel = partial(self.kernels.compute_primal_and_dual, objective.loss)
        duals, previous_gap = self.scores, np.inf  # `scores` is not in use yet
        for _ in range(dual_descent.MAX_ROUNDS):
            descent.run_round()
            duals[: design.n_rows], self.step[:] = descent.duals, descent.weights
            if objective.intercept_penalty == 0:
                dual_descent.balance_duals(duals)
            if not design.is_sparse:
                self.step[-1] += design.center @ self.step[:-1]
            self.block.matmul(self.step, self.score_step)
            self.block.rmatmul(duals, self.gradient)
            loss, dual_loss = self.block.reduce_rows(
                kernel, self.costs, duals, self.score_step
            )
            value = loss + self._dot_penalized(self.step, self.step) / 2
            lower_bound = dual_loss - duality_gap.compute_dual_penalty(
                design, self.intercept_penalty, self.gradient
            )
            gap = np.max((value - lower_bound) / (abs(lower_bound) + 1e-300))
            if not objective.relative_gap < gap < previous_gap * _MAX_GAP_RATIO:
                break
            previous_gap = gap
        self.scores[:] = 0
        # On badly scaled features, `value` can exceed the objective at zero weights.
        is_worse = ~(value <= abs(self.costs).sum(axis=0))
        self.step[:, is_worse] = self.score_step[:, is_worse] = 0
        if objective.loss == LOGISTIC_LOSS:  # a rounded dual can exceed its cost
            lower_bound *= 1 - float(np.finfo(FLOAT32).eps)
        return np.nan_to_num(lower_bound, posinf=0)

    def _estimate_intercepts(self) -> np.ndarray:
        """Approximate the optimal intercepts for zero weights."""
        ones, scratch = np.ones(len(self.costs)), self.score_step
        pos_cost = ones @ np.maximum(self.costs, 0, out=scratch) + 1e-300
        neg_cost = 1e-300 - ones @ np.minimum(self.costs, 0, out=scratch)
        scratch[:] = 0
        if self.objective.loss == LOGISTIC_LOSS:
            intercepts = np.log(pos_cost / neg_cost).clip(-20, 20)
            hessian = 1 / (1 / pos_cost + 1 / neg_cost)
        else:
            intercepts = (pos_cost - neg_cost) / (pos_cost + neg_cost)
            hessian = 2 * (pos_cost + neg_cost)
        return intercepts * (hessian / (hessian + self.intercept_penalty))

    def _recompute_scores(self, step_sizes: np.ndarray, mask: np.ndarray) -> None:
        """Compute the scores after the step from the weights, for the lanes in `mask`.

        Accumulated scores retain the rounding errors of earlier, much larger weights.
        The final small steps are only accumulated, because the rounding error of a new
        product would exceed them.
        """
        if mask.any():
            scores = np.zeros_like(self.scores)
            self.block.matmul(self.weights + self.step * step_sizes, scores)
            np.copyto(self.scores, scores, where=mask)
            self.score_step *= ~mask

    def _apply_step(self, step_sizes: np.ndarray) -> np.ndarray:
        """Update the weights and all derivatives, and return the objective value."""
        self.step *= step_sizes
        self.weights += self.step
        kernel = partial(self.kernels.apply_step, self.objective.loss)
        loss, self.hessian_sums = self.block.reduce_rows(
            kernel, self.costs, self.scores, self.score_step, step_sizes, self.hessians
        )
        self.block.rmatmul(self.score_step, self.gradient)
        self._add_penalty_gradient(self.weights, self.gradient)
        return loss + self._dot_penalized(self.weights, self.weights) / 2

    def _add_penalty_gradient(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        gradient[:-1] += weights[:-1]
        if self.objective.intercept_penalty is None:
            gradient[-1] = 0
        elif self.design.is_sparse:
            gradient[-1] += self.intercept_penalty * weights[-1]
        elif self.intercept_penalty:
            derivative = self.intercept_penalty * self.compute_intercepts(weights)
            gradient += self.design.origin[:, None] * derivative

    def _compute_gap(
        self, gradient: np.ndarray, squared_shifts: np.ndarray | float = 0.0
    ) -> np.ndarray:
        derivatives = self.hessians, self.hessian_sums, gradient
        return duality_gap.compute_gap(
            self.design, self.objective, *derivatives, squared_shifts
        )

    def _check_step_gap(self, mask: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Return the lanes in `mask` that meet `tolerance` at the predicted duals."""
        loss, gradient = self.objective.loss, self.gradient.copy()
        step, score_step = self.step, self.score_step
        shifts, product = np.zeros_like(score_step), np.zeros_like(gradient)
        is_converged = np.zeros_like(mask)
        n_rounds = duality_gap.MAX_REFINEMENT_ROUNDS if self.step_solver.is_exact else 1
        for round_index in range(n_rounds):
            if round_index:
                residual = gradient.copy()
                self._add_penalty_gradient(step, residual)
                correction, score_step = np.zeros_like(step), np.zeros_like(score_step)
                self.step_solver.compute_exact_step(
                    residual, self.hessians, mask & ~is_converged, correction
                )
                self.block.matmul(correction, score_step)
                step = step + correction
            increments = duality_gap.clip_to_feasible(
                loss, self.costs, self.scores + shifts, score_step
            )
            shifts += increments
            self.block.rmatmul(increments * self.hessians, product)
            gradient += product
            squares = dot_columns(shifts * self.hessians, shifts)
            is_converged |= mask & (self._compute_gap(gradient, squares) <= tolerance)
            if (is_converged == mask).all():
                break
        return is_converged

    def _search_line(
        self, is_active: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Minimize along `step` by Newton's method, safeguarded by bisection.

        Return the step sizes, the estimated decrease of the objective, and an upper
        bound on how far each step size overshoots the minimum value on its line.
        """
        self.block.matmul(self.step, self.score_step)
        initial_derivative = dot_columns(self.gradient, self.step)
        penalty_derivative = self._dot_penalized(self.step, self.weights)
        penalty_hessian = self._dot_penalized(self.step, self.step)
        is_searching = is_active & (initial_derivative < 0)
        sizes, lower = is_searching * 1.0, np.zeros(len(is_active))
        upper = lower + np.inf
        kernel = partial(self.kernels.compute_line_derivatives, self.objective.loss)
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            derivative, hessian = self.block.reduce_rows(
                kernel, self.costs, self.scores, self.score_step, sizes
            )
            derivative += penalty_derivative + sizes * penalty_hessian
            root = sizes - derivative / (hessian + penalty_hessian + 1e-300)
            # If an outlier dominates the initial derivative, `is_small` can be true
            # after a large overshoot, so also require `root >= sizes / 2`.
            is_small = abs(derivative) <= -_LINE_SEARCH_RTOL * initial_derivative
            is_searching &= ~(is_small & (root >= sizes / 2))
            # With an outlier, the bracket can shrink to the float64 spacing. Then
            # terminate at its upper bound.
            is_searching &= ~((derivative > 0) & (sizes - lower <= 1e-14 * sizes))
            if not is_searching.any():
                break
            lower = np.where(derivative < 0, sizes, lower)
            upper = np.where(derivative < 0, upper, sizes)
            max_sizes = _MAX_STEP_GROWTH * sizes
            is_bracketed = (lower < root) & (root < np.minimum(upper, max_sizes))
            bisection = np.minimum((lower + upper) / 2, max_sizes)
            candidates = np.where(is_bracketed, root, bisection)
            sizes = np.where(is_searching, candidates, sizes)
        sizes = np.where(is_searching, lower, sizes)
        return sizes, -initial_derivative * sizes / 2, derivative.clip(0) * sizes
