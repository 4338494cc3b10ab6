"""Fitting each rare label's linear SVM on its positives and its hard negatives.

The squared hinge loss of a rare label is 0 on almost all rows. So each label runs dual
coordinate descent on an active set of a few hundred rows, which keeps its weights in
the CPU cache. It then scores all rows, activates the negatives with the largest loss,
and repeats until the loss of the inactive rows is small. There are three
approximations:

- Scoring skips the smallest products. It iterates over the columns of X, each sorted by
  magnitude, and stops at the first product below a cutoff. The cutoff is measured for
  each label and round, on the positives and on 32 probe rows, so it does not depend on
  the scale of X.
- A negative that violates the margin only slightly is not activated.
- The inactive rows are represented by the mean row, with their total weight. Its dual
  has a closed form, and its dense contribution is added to the weights only at the end.

The joint solver fits the frequent labels, and those for which the descent fails.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from ovx._core import PROBLEM_BLOCK_SIZE
from ovx._inputs.array import drop_empty_columns
from ovx._kernels.dispatch import FLOAT32, get_solver_module
from ovx._training.linear.base import FitResult
from ovx._training.linear.joint_fitter import JointLinearFitter
from ovx._training.linear.objective import make_unsupported_error
from ovx._training.problems import OneVsRestProblems, WeightedOneVsRestProblems
from ovx._utils.constant_model import ConstantModel
from ovx._utils.linear_record import LinearRecord, create_template
from ovx._utils.thread_pool import check_interrupt, parallel_for_rows

# The constants below were tuned on held-out training rows of a library catalog.
# The number of negatives mined in each of the first two rounds, and its later growth.
_MIN_MINED_NEGATIVES, _MINED_PER_POSITIVE, _MINED_GROWTH = 20, 4, 1.5
_MIN_ROWS_PER_MINED = 16  # below this ratio, a label uses the joint solver
_MAX_SKIPPED_FRACTION = 0.45  # maximum fraction of the positives' scores to skip
# The maximum score error from skipping in the second round, and its factor per round.
_INITIAL_SCORE_ERROR, _SCORE_ERROR_DECAY = 0.2, 0.75
_MARGIN_SLACK = 0.05  # maximum margin violation that is treated as zero loss
_DESCENT_TOL, _FINAL_DESCENT_TOL = 0.3, 0.1  # active-set margin error tolerances
# Mining stops when the loss of the inactive rows, or the increase of the objective in a
# round with accurate scores, is at most this fraction of the objective.
_MAX_INACTIVE_LOSS, _MIN_OBJECTIVE_INCREASE = 0.5, 0.02

_MIN_TOL = 1e-4  # the default `tol` of LinearSVC
_N_PROBE_ROWS = 32
# Costs and squared norms in this range cannot overflow the float32 kernel.
_MIN_SAFE_VALUE, _MAX_SAFE_VALUE = 1e-12, 1e12
_SORT_SECONDS_PER_VALUE = 60e-9


class _MiningIndex(NamedTuple):
    """The non-empty columns of X, with the statistics that the kernel reads.

    `HardNegativeSolver` unpacks the first nine fields by position.
    """

    rows: Any
    columns: Any  # the transpose, with each column sorted by decreasing magnitude
    squared_norms: np.ndarray
    column_max_abs: np.ndarray
    weight_fractions: np.ndarray  # each row's fraction of the total weight
    mean: np.ndarray  # the weighted mean row
    columns_by_mean: np.ndarray  # the column indices by decreasing magnitude of `mean`
    mean_products: np.ndarray  # `X @ mean`
    probe_rows: np.ndarray  # the rows on which the score error is measured
    max_squared_norm: float
    feature_indices: np.ndarray  # the index of each column in the original X

    @classmethod
    def from_matrix(
        cls, X: Any, sample_weight: np.ndarray, seed: int, n_jobs: int | None
    ) -> Self:
        X, feature_indices = drop_empty_columns(X)
        values, module = X.data.astype(FLOAT32, copy=False), get_solver_module(FLOAT32)
        squares = sp.csr_array((values**2, X.indices, X.indptr), X.shape).sum(axis=1)
        X = sp.csr_array((values, X.indices, X.indptr), X.shape)
        fractions = sample_weight / sample_weight.sum()
        mean = (fractions @ X).astype(FLOAT32)
        columns = module.CheckedCsrMatrix(X_T := X.T.tocsr())

        def sort_columns(chunks: Iterable[tuple[int, int]], _: int) -> None:
            for start, stop in chunks:
                module.sort_by_magnitude(columns, start, stop)

        seconds = X.nnz * _SORT_SECONDS_PER_VALUE
        parallel_for_rows(X.shape[1], sort_columns, seconds, n_jobs)
        maxima = np.zeros(X.shape[1], FLOAT32)
        if X.nnz:
            maxima = abs(X_T.data[X_T.indptr[:-1]])
        # The score error increases with a row's nnz, so sample in proportion to nnz.
        offsets = np.random.RandomState(seed).uniform(0, X.nnz, _N_PROBE_ROWS)
        return cls(
            rows=module.CheckedCsrMatrix(X),
            columns=columns,
            squared_norms=squares,
            column_max_abs=maxima,
            weight_fractions=fractions,
            mean=mean,
            columns_by_mean=np.argsort(-abs(mean), kind="stable").astype(np.int64),
            mean_products=X @ mean,
            probe_rows=X.indptr[1:-1].searchsorted(offsets, "right").astype(np.int64),
            max_squared_norm=squares.max(),
            feature_indices=feature_indices.astype(np.int32),
        )


class _WeightedMiner(NamedTuple):
    """A `HardNegativeSolver`, with the row weights that it was created for."""

    solver: Any
    weights: np.ndarray
    n_weighted_rows: int  # the number of nonzero weights
    weight_range: tuple[float, float]  # minimum and maximum nonzero weight


class HardNegativeFitter(JointLinearFitter):
    """Solves the rare labels sequentially, each with an independent random seed."""

    fit_method, display_name = "hard_negatives", "Training on hard negatives"
    problems: OneVsRestProblems

    def __post_init__(self) -> None:
        super().__post_init__()
        if not sp.issparse(self.X):
            raise make_unsupported_error(self.fit_method, "dense X")
        if self.objective.intercept_penalty is None:
            raise make_unsupported_error(self.fit_method, "fit_intercept=False")
        if (tol := self.estimator.tol) < _MIN_TOL:
            feature = f"{tol=:g} (it is approximate, so the minimum is {_MIN_TOL:g})"
            raise make_unsupported_error(self.fit_method, feature)
        random_state = check_random_state(self.estimator.random_state or 0)
        self.seed = int(random_state.randint(2**31))
        # Each block creates a solver, so scale `block_size` with the label count.
        self.block_size *= int(np.clip(len(self.problems) // 1000, 1, 8))

    def _build_caches(self) -> None:
        _ = self.mining_index

    @cached_property
    def mining_index(self) -> _MiningIndex:
        with np.errstate(all="ignore"):  # `_is_safe_in_float32` detects overflow
            return _MiningIndex.from_matrix(
                self.X, self.sample_weight, self.seed, self.n_jobs
            )

    @cached_property
    def record_template(self) -> Any:
        """The template that the `LinearRecord` of every label shares."""
        template = create_template(self.template)
        template.coef_ = 1, self.X.shape[1]
        return template

    def __call__(self, batch: Sequence[int]) -> list[FitResult]:
        problems, results = self.problems, {}
        if not isinstance(problems, WeightedOneVsRestProblems):
            miner = self._create_miner(self.sample_weight)
        for index in batch:
            if isinstance(problems, WeightedOneVsRestProblems):
                miner = self._create_miner(problems.get_weight_column(index))
            results[index] = self._fit_label(index, miner), True
        joint_indices = [index for index in batch if results[index][0] is None]
        for start in range(0, len(joint_indices), PROBLEM_BLOCK_SIZE):
            block = joint_indices[start : start + PROBLEM_BLOCK_SIZE]
            results.update(zip(block, super().__call__(block), strict=True))
        return list(results.values())

    def _create_miner(self, weights: np.ndarray) -> _WeightedMiner:
        values = weights[weights > 0]
        weight_range = values.min(initial=np.inf), values.max(initial=0)
        assert self.objective.intercept_penalty
        solver = get_solver_module(FLOAT32).HardNegativeSolver(
            self.mining_index,
            weights.clip(max=_MAX_SAFE_VALUE).astype(FLOAT32),
            1 / self.objective.intercept_penalty,
            check_interrupt,
        )
        return _WeightedMiner(solver, weights, len(values), weight_range)

    def _fit_label(self, index: int, miner: _WeightedMiner) -> Any:
        """Return the model of label `index`, or None to use the joint solver."""
        positives = self.problems.get_positive_rows(index).astype(np.int64)
        positives = positives[miner.weights[positives] > 0]
        if not len(positives):
            return ConstantModel._from_sign(-1, self.feature_attributes)
        n_mined = _MIN_MINED_NEGATIVES + _MINED_PER_POSITIVE * len(positives)
        if _MIN_ROWS_PER_MINED * n_mined > miner.n_weighted_rows:
            return None
        costs = self._compute_class_costs(index, miner.weights)
        negative_cost, positive_cost = costs
        if not all(costs):
            sign = 1 if positive_cost else -1
            return ConstantModel._from_sign(sign, self.feature_attributes)
        if not self._is_safe_in_float32(*miner.weight_range, *costs):
            return None
        seed = (self.seed << 32) + int(positives.sum()) % 2**32
        miner.solver.start_problem(positives, positive_cost, negative_cost, seed)
        n_iter = self._run_mining_rounds(miner.solver, n_mined)
        model = self._extract_model(miner.solver, n_iter)
        return model if n_iter <= self.objective.max_iter else None

    def _is_safe_in_float32(self, *values: float | None) -> bool:
        values += self.mining_index.max_squared_norm, self.objective.intercept_penalty
        return all(_MIN_SAFE_VALUE < (value or 1) < _MAX_SAFE_VALUE for value in values)

    def _compute_class_costs(
        self, index: int, weights: np.ndarray
    ) -> tuple[float, float]:
        """Return the factors of the row `weights` for (negatives, positives)."""
        neg_weight = pos_weight = 1.0
        if self.estimator.class_weight:
            rows, y = self.problems.get_problem(index)
            weights = weights if rows is None else weights[rows]
            neg_weight, pos_weight = self._compute_class_weights(y, weights)
        C = self.objective.loss_weight
        return neg_weight * C, pos_weight * C

    def _run_mining_rounds(self, solver: Any, n_mined: float) -> int:
        """Alternate descent and mining, and return the maximum epochs per descent.

        A count above `max_iter` means that the label did not converge.
        """
        max_iter = self.objective.max_iter
        max_epochs, objective = solver.run_descent(_DESCENT_TOL, max_iter)
        solver.mine_hard_negatives(
            int(n_mined), _MAX_SKIPPED_FRACTION, np.inf, _MARGIN_SLACK
        )
        score_error = _INITIAL_SCORE_ERROR
        for _ in range(max_iter):
            previous_objective = objective
            n_epochs, objective = solver.run_descent(_DESCENT_TOL, max_iter)
            if (max_epochs := max(max_epochs, n_epochs)) > max_iter:
                break
            is_done = score_error < _MARGIN_SLACK and (
                objective - previous_objective <= _MIN_OBJECTIVE_INCREASE * objective
            )
            if not is_done:
                inactive_loss = solver.mine_hard_negatives(
                    int(n_mined), _MAX_SKIPPED_FRACTION, score_error, _MARGIN_SLACK
                )
                is_done = inactive_loss <= _MAX_INACTIVE_LOSS * objective
            if is_done:
                n_epochs, _ = solver.run_descent(_FINAL_DESCENT_TOL, max_iter)
                return max(max_epochs, n_epochs)
            n_mined = min(n_mined * _MINED_GROWTH, self.problems.n_rows)
            score_error *= _SCORE_ERROR_DECAY
        return max_iter + 1

    def _extract_model(self, solver: Any, n_iter: int) -> Any:
        """Return the current model of `solver`, and reset it for the next label."""
        threshold, scores = 0.0, None
        if pruner := self.pruner:
            threshold = pruner.threshold
            scores = solver.compute_scores(pruner.sample_rows, threshold)
        columns, weights, intercept = solver.extract_model(threshold)
        attributes = self._build_attributes(intercept, n_iter)
        columns = self.mining_index.feature_indices[columns]
        if pruner:
            template = self.record_template
            return LinearRecord(template, attributes, columns, weights, scores)
        return self._build_model(columns, weights, attributes)
