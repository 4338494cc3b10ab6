"""Dual coordinate descent, which computes the initial weights for Newton's method.

It converges much faster than Newton's method if the rows are nearly orthogonal, as in
text data. Its dual objective is also a lower bound on the minimum, which often proves
convergence without any Newton step.
"""

import numpy as np

from ovx._core import LOGISTIC_LOSS, PROBLEM_BLOCK_SIZE, SQUARED_HINGE_LOSS
from ovx._kernels.dispatch import FLOAT32, get_solver_module
from ovx._training.linear.design_matrix import DesignMatrix
from ovx._training.linear.objective import Objective
from ovx._utils.memory import allocate_aligned_zeros
from ovx._utils.thread_pool import check_interrupt

MAX_ROUNDS = 30  # the duality gap is evaluated after each round of epochs
_MIN_EPOCHS, _MIN_FIRST_LOGISTIC_EPOCHS = 3, 6  # minimum epochs per round
_MAX_CONDITION = 32  # Newton's method is faster for a larger `estimate_condition`.
# The step size of an unpenalized intercept, relative to the mean squared row norm.
_UNPENALIZED_INTERCEPT_RATE = 0.15


def estimate_condition(squared_norms: np.ndarray, costs: np.ndarray) -> float:
    """Return the cost-weighted mean of `cost * squared_norm`, maximized over problems.

    The additional epoch count of logistic descent is about half the returned value.
    """
    return float(np.max(squared_norms @ costs**2 / (abs(costs).sum(axis=0) + 1e-300)))


def is_well_conditioned(squared_norms: np.ndarray, costs: np.ndarray) -> bool:
    """Whether logistic descent is expected to be faster than Newton's method."""
    return estimate_condition(squared_norms, costs) <= _MAX_CONDITION


def should_use_descent(
    design: DesignMatrix, objective: Objective, costs: np.ndarray
) -> bool:
    """Whether the rows are probably nearly orthogonal: X is sparse or wide."""
    if objective.loss == LOGISTIC_LOSS:
        is_sparse_block = design.is_sparse and costs.shape[1] == PROBLEM_BLOCK_SIZE
        return is_sparse_block and is_well_conditioned(design.row_norms**2, costs)
    if objective.loss != SQUARED_HINGE_LOSS:
        return False
    if design.is_sparse:
        return True
    first_problem_size = np.count_nonzero(costs[:, 0])
    is_wide = min(design.n_rows, 2 * first_problem_size) <= design.n_features
    return is_wide and design.values_float64.size < 1 << 31


class DualCoordinateDescent:
    """Holds the `duals`, signed like the costs, and `weights` for the uncentered X.

    `intercepts` is the initial value of an unpenalized intercept.
    """

    def __init__(
        self,
        design: DesignMatrix,
        objective: Objective,
        costs: np.ndarray,
        intercepts: np.ndarray,
    ) -> None:
        self._X, self._squared_norms = design.uncentered_csr
        self._loss, penalty = objective.loss, objective.intercept_penalty
        self._is_intercept_unpenalized = penalty == 0
        n_rows, lanes = design.n_rows, slice(costs.shape[1])
        self._costs, self._duals, self._weights = (
            allocate_aligned_zeros((size, PROBLEM_BLOCK_SIZE), FLOAT32)
            for size in (n_rows, n_rows, design.n_columns + 1)
        )
        self.duals, self.weights = self._duals[:, lanes], self._weights[:, lanes]
        self._costs[:, lanes] = costs[:n_rows]
        self._intercept_rate = 1 / penalty if penalty else 0.0
        if self._is_intercept_unpenalized:
            mean_squared_norm = float(self._squared_norms.mean())
            self._intercept_rate = _UNPENALIZED_INTERCEPT_RATE * mean_squared_norm
            self.weights[-1] = intercepts
        self._rng = np.random.default_rng(0)
        self._n_epochs = _MIN_EPOCHS
        if self._loss == LOGISTIC_LOSS:
            condition = estimate_condition(design.row_norms**2, costs)
            self._n_epochs = _MIN_FIRST_LOGISTIC_EPOCHS + int(condition / 2)

    def run_round(self) -> None:
        """Run `_n_epochs` epochs, which amortize one evaluation of the duality gap."""
        for _ in range(self._n_epochs):
            rows = np.arange(len(self._duals))
            # For an SVM, three passes over the active set follow each full pass.
            for _ in range(4 if self._loss == SQUARED_HINGE_LOSS else 1):
                check_interrupt()
                rows = self._update_duals(rows)
            if self._is_intercept_unpenalized:
                # The method of multipliers: the intercept is regularized toward its
                # previous value, so the duals sum to 0 at convergence.
                dual_sums = np.einsum("ij->j", self._duals)
                self._weights[-1] += self._intercept_rate * dual_sums
        self._n_epochs = max(_MIN_EPOCHS, self._n_epochs // 3)

    def _update_duals(self, rows: np.ndarray) -> np.ndarray:
        """Update the duals of `rows` in random order, and return the active rows."""
        self._rng.shuffle(rows)
        state = self._costs, self._duals, self._weights
        n_active = get_solver_module(FLOAT32).run_dual_epoch(
            self._loss, self._X, self._squared_norms, self._intercept_rate, *state, rows
        )
        return rows[:n_active]


def balance_duals(duals: np.ndarray) -> None:
    """Scale down the duals of each problem's dominant class so that all sum to 0."""
    sums, l1_norms = np.einsum("ij->j", duals), np.einsum("ij->j", abs(duals)) + 1e-300
    ratios = (l1_norms - abs(sums)) / (l1_norms + abs(sums))
    np.multiply(duals, ratios, out=duals, where=duals * sums > 0)
