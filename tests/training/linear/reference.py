"""Seeded ill-conditioned problems, and a slow, accurate reference solver."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from tests.helpers import make_logistic_regression

LOSSES = ["logistic", "hinge", "ridge"]
REDUCTIONS = ["one-vs-rest", "one-vs-one", "binary"]
DEFAULT_GAP = 5e-5  # Maximum relative suboptimality at the default `tol`.
SOLVER_WARNING_FILTERS = [
    pytest.mark.filterwarnings("error:The joint solver did not converge"),
    pytest.mark.filterwarnings(
        "ignore:The .* '(liblinear|intercept_scaling)' was deprecated"
    ),
]
STRICT_WARNING_FILTERS = [
    *SOLVER_WARNING_FILTERS,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


@dataclass
class LinearProblem:
    """Three-class training data, with the parameters of a linear objective."""

    loss: str
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray
    C: float
    intercept_penalty: float | None
    is_sparse: bool

    def make_estimator(self):
        penalty = self.intercept_penalty
        params = {"fit_intercept": penalty is not None}
        if self.loss == "ridge":
            return RidgeClassifier(0.5 / self.C, **params)
        if penalty:
            params["intercept_scaling"] = penalty**-0.5
        if self.loss == "hinge":
            return LinearSVC(C=self.C, **params)
        solver = "liblinear" if penalty else "lbfgs"
        return make_logistic_regression(self.C, solver=solver, **params)


def make_ill_conditioned_problem(loss, seed):
    """Draw each source of ill-conditioning independently, to cover all combinations."""
    rng = np.random.default_rng([seed, LOSSES.index(loss)])

    def sample_bool(probability=0.3):
        return rng.random() < probability

    shapes = [(30, 3), (150, 4), (120, 20), (24, 80), (45, 70), (400, 8)]
    n_rows, n_features = shape = shapes[rng.integers(6)]
    y = rng.permutation(np.arange(n_rows) % 3)
    separation = rng.choice([0, 1, 10])  # 0 gives pure noise; 10 separates classes.
    X = rng.normal(size=shape) + separation * rng.normal(size=(3, n_features))[y]
    if sample_bool():  # correlated features
        X = X[:, :2] @ rng.normal(size=(2, n_features)) + X * 10 ** rng.uniform(-6, -1)
    if sample_bool():  # a large offset
        X += 10 ** rng.uniform(0, 5)
    if sample_bool():  # mostly zeros
        X *= rng.random(shape) < 0.3
    if sample_bool(0.5):  # extreme scales
        X *= 10 ** rng.uniform(-4, 6, n_features if sample_bool(0.7) else 1)
    if sample_bool():  # outlier rows
        X[rng.integers(n_rows, size=rng.integers(1, 3))] = 10 ** rng.uniform(3, 9)
    if sample_bool():  # an outlier value
        X[rng.integers(n_rows), rng.integers(n_features)] = -(10 ** rng.uniform(3, 9))
    weights = np.ones(n_rows)
    if sample_bool():
        weights = 10 ** rng.uniform(-3, 3, n_rows) * (rng.random(n_rows) < 0.9)
    penalties = {"logistic": [0, 0, 1], "hinge": [1, 1, 1e-4], "ridge": [0, 0, 0]}
    penalty = [*penalties[loss], None][rng.integers(4)]
    C = 10 ** rng.uniform(-6, 6) if sample_bool(0.5) else 1.0
    X = X.astype(np.float32) if sample_bool(0.2) else X
    return LinearProblem(loss, X, y, weights, C, penalty, is_sparse=sample_bool())


class ReferenceSolver:
    """Extended-precision solver for a binary problem; `w[-1]` is the intercept."""

    def __init__(self, problem, row_mask, is_positive):
        row_mask = row_mask & (problem.sample_weight > 0)
        penalty = problem.intercept_penalty
        ones = np.full((row_mask.sum(), 1), float(penalty is not None))
        signs = np.where(is_positive[row_mask], 1, -1)[:, None]
        self.A = (signs * np.hstack((problem.X[row_mask], ones))).astype(np.longdouble)
        self.costs = problem.C * problem.sample_weight[row_mask]
        self.loss = problem.loss
        self.penalties = np.ones(self.A.shape[1])
        self.penalties[-1] = 1 if penalty is None else penalty

    def _compute_losses(self, margins):
        if self.loss == "logistic":
            return self.costs * np.logaddexp(0, -margins)
        return self.costs * self._compute_residuals(margins) ** 2

    def _compute_gradients(self, margins):
        if self.loss == "logistic":
            return -self.costs * expit(-margins)
        return -2 * self.costs * self._compute_residuals(margins)

    def _compute_hessians(self, margins):
        if self.loss == "logistic":
            return self.costs * expit(-margins) * expit(margins)
        return 2 * self.costs * ((margins < 1) | (self.loss == "ridge"))

    def _compute_residuals(self, margins):
        return 1 - margins if self.loss == "ridge" else np.maximum(1 - margins, 0)

    def compute_objective(self, w):
        return self._compute_losses(self.A @ w).sum() + self.penalties @ w**2 / 2

    def estimate_rounding_error(self, w, dtype):
        """Return the maximum objective increase from rounding `w` to `dtype`."""
        margins, error = self.A @ w, 4 * np.finfo(dtype).eps * (abs(self.A) @ abs(w))
        exact_losses, *rounded_losses = (
            self._compute_losses(margins + perturbation)
            for perturbation in (0, error, -error)
        )
        return (np.maximum(*rounded_losses) - exact_losses).sum()

    def compute_minimum(self, w):
        """Run Newton's method from `w`, with pivoted QR and a bisection line search."""
        w = w.astype(np.longdouble)
        objective = self.compute_objective(w)
        penalty_rows = np.diag(np.sqrt(self.penalties + 1e-200))
        for _ in range(200):
            margins = self.A @ w
            gradient = self._compute_gradients(margins) @ self.A + self.penalties * w
            data_rows = np.sqrt(self._compute_hessians(margins))[:, None] * self.A
            stacked_rows = np.vstack((data_rows, penalty_rows)).astype(float)
            _, R, pivots = qr(stacked_rows, mode="raw", pivoting=True)
            forward_solution = solve_triangular(
                R, gradient[pivots].astype(float), trans="T"
            )
            step = np.zeros_like(w)
            step[pivots] = -solve_triangular(R, forward_solution)
            w = w + self._search_line(w, margins, step) * step
            new_objective = self.compute_objective(w)
            if not new_objective < objective * (1 - 1e-17):
                break
            objective = new_objective
        return objective

    def _search_line(self, w, margins, step):
        """Bisect on the base-2 logarithm of the step size."""
        margin_step, penalty_step = self.A @ step, self.penalties * step
        offset, slope, lower, upper = penalty_step @ w, penalty_step @ step, -80.0, 10.0
        for _ in range(30):
            step_size = 2 ** (midpoint := (lower + upper) / 2)
            gradients = self._compute_gradients(margins + step_size * margin_step)
            is_decreasing = gradients @ margin_step + offset + step_size * slope < 0
            lower, upper = (midpoint, upper) if is_decreasing else (lower, midpoint)
        return 2**upper


def measure_suboptimality(problem, reduction, **params):
    """Return the relative suboptimality of one binary model from a joint fit.

    Return None if the fit emits `ConvergenceWarning` under an "error" filter.
    """
    y = problem.y
    meta_estimator, targets, index, row_mask, is_positive = {
        "one-vs-rest": (OneVsRestClassifier, y, 1, y >= 0, y == 1),
        "one-vs-one": (OneVsOneClassifier, y, 1, y != 1, y == 2),
        "binary": (OneVsRestClassifier, y == 0, 0, y >= 0, y == 0),
    }[reduction]
    estimator = problem.make_estimator().set_params(**params)
    model = meta_estimator(estimator, fit_method="joint")
    X = sp.csr_array(problem.X) if problem.is_sparse else problem.X
    try:
        model.fit(X, targets, sample_weight=problem.sample_weight)
    except ConvergenceWarning:
        return None
    binary_model = model.estimators_[index]
    solver = ReferenceSolver(problem, row_mask, is_positive)
    w = np.hstack((binary_model.coef_.ravel(), binary_model.intercept_))
    w = w.astype(np.longdouble)
    rounding_error = solver.estimate_rounding_error(w, binary_model.coef_.dtype)
    objective = solver.compute_objective(w) - rounding_error
    return objective / solver.compute_minimum(w) - 1
