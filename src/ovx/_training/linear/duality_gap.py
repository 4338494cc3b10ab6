"""Upper bounds on the suboptimality of each problem, from a duality gap.

Any feasible dual point gives a lower bound on the minimum. The dual variable of a row
is its loss derivative plus `hessian * shift`. The shifts are zero, or the score changes
that the next Newton step predicts, which gives a tight bound where large features keep
the gradient large. If the intercept is unpenalized, a further shift makes the duals sum
to 0.

The gap at that point is half the squared norm of the gradient that the duals imply,
plus `hessian * shift^2` for each row, times 1/2 (squared losses) or at most 1 (logistic
loss, since KL <= chi-squared). No term has catastrophic cancellation, so the bound
remains accurate for any `tol`.
"""

import numpy as np

from ovx._core import LOGISTIC_LOSS, SQUARED_HINGE_LOSS
from ovx._training.linear.design_matrix import DesignMatrix
from ovx._training.linear.objective import Objective

MAX_REFINEMENT_ROUNDS = 3  # one Newton step plus two rounding error corrections
# Logistic duals stay feasible for shifts of up to 1. Half of that is reserved for the
# refinement rounds, and half for an unpenalized intercept.
_MAX_LOGISTIC_SHIFT = 0.5


def dot_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the inner product of each column of `a` with the same column of `b`."""
    return np.einsum("ij,ij->j", a, b)


def clip_to_feasible(
    loss: int, costs: np.ndarray, scores: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Clip the `shifts` of `scores` so that the dual point remains feasible."""
    if loss == LOGISTIC_LOSS:
        limit = _MAX_LOGISTIC_SHIFT / MAX_REFINEMENT_ROUNDS
        return shifts.clip(-limit, limit)
    if loss == SQUARED_HINGE_LOSS:
        signs = np.sign(costs)
        return signs * np.minimum(signs * shifts, 1 - signs * scores)
    return shifts


def compute_dual_penalty(
    design: DesignMatrix, intercept_penalty: float | None, gradient: np.ndarray
) -> np.ndarray:
    """Return half the squared norm of `gradient`, in the dual norm of the penalty."""
    weight_gradient, intercept_gradient = gradient[:-1], gradient[-1]
    if not intercept_penalty:
        return dot_columns(weight_gradient, weight_gradient) / 2
    if not design.is_sparse:
        weight_gradient = weight_gradient + design.center[:, None] * intercept_gradient
    squared_norm = dot_columns(weight_gradient, weight_gradient)
    return (squared_norm + intercept_gradient**2 / intercept_penalty) / 2


def compute_gap(
    design: DesignMatrix,
    objective: Objective,
    hessians: np.ndarray,
    hessian_sums: np.ndarray,
    gradient: np.ndarray,
    squared_shifts: np.ndarray | float,
) -> np.ndarray:
    """Return the duality gap. `squared_shifts` is the sum of `hessian * shift^2`."""
    is_logistic = objective.loss == LOGISTIC_LOSS
    factor = 1 if is_logistic else 0.5
    dual_penalty = compute_dual_penalty(design, objective.intercept_penalty, gradient)
    if objective.intercept_penalty != 0:
        return dual_penalty + factor * squared_shifts
    # An unpenalized intercept requires duals that sum to 0, so `extra_shift` is added
    # to every row. The triangle inequality bounds its effect on both terms.
    extra_shift = abs(gradient[-1]) / hessian_sums
    row_norms = design.row_norms.astype(hessians.dtype, copy=False)
    weighted_norms = row_norms @ hessians[: design.n_rows]
    gap = (np.sqrt(2 * dual_penalty) + extra_shift * weighted_norms) ** 2 / 2
    gap += factor * (np.sqrt(squared_shifts) + extra_shift * np.sqrt(hessian_sums)) ** 2
    is_feasible = (extra_shift <= _MAX_LOGISTIC_SHIFT) | (not is_logistic)
    return np.where(is_feasible, gap, np.inf)
