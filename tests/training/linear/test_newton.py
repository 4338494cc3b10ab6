"""The Newton solver reaches the minimum or emits `ConvergenceWarning`."""

import numpy as np
import pytest

from ovx._training.linear import joint_fitter, newton_step
from tests.training.linear.reference import (
    DEFAULT_GAP,
    LOSSES,
    REDUCTIONS,
    STRICT_WARNING_FILTERS,
    LinearProblem,
    make_ill_conditioned_problem,
    measure_suboptimality,
)

pytestmark = STRICT_WARNING_FILTERS


@pytest.mark.parametrize("loss", LOSSES)
def test_solve_ill_conditioned_problem_reaches_minimum(loss):
    for seed in range(100):
        problem = make_ill_conditioned_problem(loss, seed)
        suboptimality = measure_suboptimality(problem, REDUCTIONS[seed % 3])
        assert suboptimality is not None, seed
        assert suboptimality <= DEFAULT_GAP, seed


@pytest.mark.parametrize("seed", [228, 851, 1451])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_solve_near_zero_minimum_accumulates_no_rounding_error(seed, reduction):
    problem = make_ill_conditioned_problem("ridge", seed)
    assert measure_suboptimality(problem, reduction) <= DEFAULT_GAP


@pytest.mark.parametrize("can_factorize", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_solve_small_max_iter_converges_or_warns(loss, can_factorize, monkeypatch):
    if not can_factorize:  # Simulate an X that is too large to factorize.
        monkeypatch.setattr(newton_step, "estimate_factorization_ns", lambda *_: np.inf)
    n_converged = 0
    for seed in range(100, 140):
        problem = make_ill_conditioned_problem(loss, seed)
        reduction = REDUCTIONS[seed % 3]
        suboptimality = measure_suboptimality(
            problem, reduction, max_iter=1 + seed % 11
        )
        if suboptimality is not None:
            assert suboptimality <= DEFAULT_GAP, seed
            n_converged += 1
    assert n_converged >= 5


@pytest.mark.parametrize("is_block", [True, False])
@pytest.mark.parametrize("factorization_ns", [0, np.inf], ids=["exact", "inexact"])
@pytest.mark.parametrize("is_sparse", [True, False])
@pytest.mark.parametrize("shape", [(70, 5), (40, 50), (20, 90)])
@pytest.mark.parametrize(
    ("loss", "intercept_penalty"),
    [("logistic", 0), ("logistic", 4), ("hinge", 4), ("hinge", None), ("ridge", 0)],
)
def test_solve_every_code_path_meets_small_tol(
    loss, intercept_penalty, shape, is_sparse, factorization_ns, is_block, monkeypatch
):
    monkeypatch.setattr(
        newton_step, "estimate_factorization_ns", lambda *_: factorization_ns
    )
    monkeypatch.setattr(joint_fitter, "should_solve_as_block", lambda *_: is_block)
    rng, y = np.random.default_rng(0), np.arange(shape[0]) % 3
    X, weights = rng.normal(1, size=shape), rng.random(len(y))
    problem = LinearProblem(loss, X, y, weights, 2.0, intercept_penalty, is_sparse)
    reduction = REDUCTIONS[is_sparse ^ is_block]
    assert measure_suboptimality(problem, reduction, tol=1e-8) < 1e-12
