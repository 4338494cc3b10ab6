"""Fitting blocks of linear problems together with Newton's method."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from ovx._core import LOGISTIC_LOSS, PROBLEM_BLOCK_SIZE, SQUARED_LOSS
from ovx._inputs.array import drop_empty_columns
from ovx._kernels.dispatch import FLOAT64
from ovx._training.linear.base import BaseLinearFitter, FitResult
from ovx._training.linear.design_matrix import DesignMatrix
from ovx._training.linear.dual_coordinate_descent import is_well_conditioned
from ovx._training.linear.hessian_factorization import HessianCache
from ovx._training.linear.newton import NewtonSolver
from ovx._training.linear.problem_block import (
    ProblemBlock,
    SingleProblemBlock,
    should_solve_as_block,
)
from ovx._training.linear.row_space import RowSpaceBasis
from ovx._utils.constant_model import ConstantModel, has_both_classes
from ovx._utils.memory import allocate_aligned_zeros
from ovx._utils.thread_limits import limit_blas_threads

# A problem's row indices (None for all rows), and the signed costs of those rows.
_RowCosts = tuple[np.ndarray | None, np.ndarray]


def _compute_union(subsets: list[np.ndarray]) -> np.ndarray:
    rows = np.sort(np.concatenate(subsets), kind="stable")  # merges sorted runs
    return rows[np.diff(rows, prepend=-1) > 0]


class JointLinearFitter(BaseLinearFitter):
    """Solves the problems in blocks of `block_size`."""

    fit_method, display_name = "joint", "The joint solver"
    block_size = PROBLEM_BLOCK_SIZE

    def __post_init__(self) -> None:
        super().__post_init__()
        loss, n_problems = self.objective.loss, len(self.problems)
        with limit_blas_threads(), np.errstate(all="ignore"):
            self.basis = RowSpaceBasis.try_create(self.X, loss, n_problems)
        self.X_solver = self.basis.coordinates if self.basis else self.X

    def _build_caches(self) -> None:
        if not self.problems.has_row_subsets:
            _ = self.full_design

    @cached_property
    def full_design(self) -> tuple[DesignMatrix, Any, HessianCache | None]:
        """The design matrix of all rows, its columns in X, and any shared Hessian."""
        is_hessian_shared = self.objective.loss == SQUARED_LOSS and not (
            self.estimator.class_weight or self.problems.has_row_subsets
        )
        cache = HessianCache(len(self.problems)) if is_hessian_shared else None
        return *self._build_design(self.X_solver), cache

    @cached_property
    def squared_row_norms(self) -> np.ndarray:
        return row_norms(self.X, squared=True)

    def _build_design(self, X: Any) -> tuple[DesignMatrix, Any]:
        X, columns = drop_empty_columns(X) if sp.issparse(X) else (X, slice(None))
        return DesignMatrix(X, self.objective.intercept_penalty is not None), columns

    def __call__(self, batch: Sequence[int]) -> list[FitResult]:
        results, problems = {}, {}
        attributes, sign = self.feature_attributes, self.problems.empty_problem_sign
        for index in batch:
            rows, y = self.problems.get_problem(index)
            weights = self._compute_row_weights(index, rows, y)
            weighted_y = y[weights != 0]
            if constant := ConstantModel._from_targets(weighted_y, attributes, sign):
                results[index] = constant, True
            else:
                weights *= np.where(y == 1, 1.0, -1.0) * self.objective.loss_weight
                problems[index] = rows, weights
        if problems:
            with limit_blas_threads(), np.errstate(all="ignore"):
                block_results = self._solve_block([*problems.values()])
            results.update(zip(problems, block_results, strict=True))
        return [results[index] for index in batch]

    def _compute_row_weights(
        self, index: int, rows: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        """Return the product of the sample, label and class weights for `rows`."""
        weights = self.sample_weight
        weights = weights.copy() if rows is None else weights[rows]
        if (label_weights := self.problems.get_weights(index)) is not None:
            weights *= label_weights
        if not (self.estimator.class_weight and has_both_classes(y[weights != 0])):
            return weights
        neg_weight, pos_weight = self._compute_class_weights(y, weights)
        return weights * np.where(y == 1, pos_weight, neg_weight)

    def _uses_logistic_descent(self, problems: list[_RowCosts]) -> bool:
        """Whether a block of `problems` would start with logistic dual descent."""
        if not (self.objective.loss == LOGISTIC_LOSS and sp.issparse(self.X)):
            return False
        norms = self.squared_row_norms
        return all(
            is_well_conditioned(norms if rows is None else norms[rows], costs)
            for rows, costs in problems
        )

    def _solve_block(self, problems: list[_RowCosts]) -> list[FitResult]:
        """Solve `problems` on the union of their rows, or separately if faster."""
        subsets = [rows for rows, _ in problems if rows is not None]
        n_rows, has_full_problem = self.problems.n_rows, len(subsets) < len(problems)
        union = np.arange(n_rows) if has_full_problem else _compute_union(subsets)
        sizes = [len(costs) for _, costs in problems]
        uses_descent = self._uses_logistic_descent(problems)
        is_block = should_solve_as_block(self.X_solver, len(union), sizes, uses_descent)
        if len(problems) > 1 and not is_block:
            return [self._solve_block([problem])[0] for problem in problems]
        if len(union) == n_rows:
            design, columns, cache = self.full_design
        else:
            (design, columns), cache = self._build_design(self.X_solver[union]), None
        block = ProblemBlock(design) if is_block else SingleProblemBlock(design)
        costs = _stack_costs(problems, union, block)
        solver = NewtonSolver(block, self.objective, costs, cache)
        iteration_counts, is_converged = solver.solve()
        weights = solver.weights[: design.n_features].T
        weights = self.basis.expand_weights(weights) if self.basis else weights
        intercepts = solver.compute_intercepts(solver.weights)
        results = []
        for lane in range(len(problems)):
            # The iteration count is 0 if dual descent converged without a Newton step.
            n_iter = max(1, int(iteration_counts[lane]))
            attributes = self._build_attributes(intercepts[lane], n_iter)
            model = self._build_model(columns, weights[lane], attributes)
            model = self.pruner.prune_model(model) if self.pruner else model
            results.append((model, is_converged[lane]))
        return results


def _stack_costs(
    problems: list[_RowCosts], union: np.ndarray, block: ProblemBlock
) -> np.ndarray:
    """Return the costs on the rows in `union`, with one column per lane of `block`."""
    lane_costs = np.zeros((block.n_lanes, block.n_rows))
    for lane, (rows, costs) in zip(lane_costs, problems, strict=False):
        lane[slice(len(costs)) if rows is None else union.searchsorted(rows)] = costs
    block_costs = allocate_aligned_zeros((block.n_rows, block.n_lanes), FLOAT64)
    block_costs[:] = lane_costs.T
    return block_costs
