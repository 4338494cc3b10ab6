"""Dual coordinate descent solves text-like problems, and bounds the minimum."""

from unittest import mock

import numpy as np
import pytest

from ovx._training.linear import dual_coordinate_descent as dual_descent
from ovx._training.linear.newton import NewtonSolver
from ovx._training.linear.newton_step import NewtonStepSolver
from tests.training.linear.reference import (
    DEFAULT_GAP,
    REDUCTIONS,
    STRICT_WARNING_FILTERS,
    LinearProblem,
    ReferenceSolver,
    measure_suboptimality,
)

pytestmark = STRICT_WARNING_FILTERS


def make_text_like_problem(seed, C, intercept_penalty):
    rng, y = np.random.default_rng(seed), np.arange(90) % 3
    X = rng.random((90, 60)) * (rng.random((90, 60)) < 0.08 + (y[:, None] == 1) / 20)
    X[0], X[1:, 0] = 0, 0.3  # Row 0 is empty, and column 0 is dense.
    weights = rng.choice([0, 1, 1, 2], 90) / 2
    return LinearProblem(
        "logistic", X, y, weights, C, intercept_penalty, is_sparse=True
    )


@pytest.mark.parametrize("intercept_penalty", [0, 1, None])
@pytest.mark.parametrize("reduction", REDUCTIONS[:2])
def test_logistic_descent_on_text_needs_no_newton_step(
    instruction_set, intercept_penalty, reduction, monkeypatch
):
    compute_step = mock.Mock(side_effect=AssertionError("Unexpected Newton step."))
    monkeypatch.setattr(NewtonStepSolver, "compute_step", compute_step)
    for seed, C in enumerate([0.3, 1, 3]):
        problem = make_text_like_problem(seed, C, intercept_penalty)
        assert measure_suboptimality(problem, reduction) <= DEFAULT_GAP


@pytest.mark.parametrize("intercept_penalty", [0, 1, None])
@pytest.mark.parametrize("C", [1e-44, 1e-6, 1, 10])
def test_lower_bound_after_one_epoch_is_valid(C, intercept_penalty, monkeypatch):
    lower_bounds, run_descent = [], NewtonSolver._run_dual_descent

    def record_lower_bounds(solver):
        lower_bounds.append(run_descent(solver))
        return lower_bounds[-1]

    monkeypatch.setattr(NewtonSolver, "_run_dual_descent", record_lower_bounds)
    monkeypatch.setattr(dual_descent, "MAX_ROUNDS", 1)
    monkeypatch.setattr(dual_descent, "_MIN_FIRST_LOGISTIC_EPOCHS", 1)
    monkeypatch.setattr(dual_descent, "estimate_condition", lambda *_: 0)
    problem = make_text_like_problem(0, C, intercept_penalty)
    assert measure_suboptimality(problem, "one-vs-rest") <= DEFAULT_GAP
    for label, lower_bound in enumerate(lower_bounds[0][:3]):
        solver = ReferenceSolver(problem, problem.y >= 0, problem.y == label)
        assert lower_bound <= solver.compute_minimum(np.zeros(61))
