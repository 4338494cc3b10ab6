"""One-vs-one prediction with Python estimators, from a subset of the comparisons.

This is Park and Fürnkranz's QWeighted, in batches: only the class with the fewest
known losses is compared further.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ovx._core import NAN_SCORE_MESSAGE
from ovx._inputs.batch import InputBatch
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._ir.operators.pairwise import VoteOutput
from ovx._ir.operators.python_call import (
    EstimatorInvoker,
    PythonCall,
    get_chunk_row_count,
)
from ovx._runtime.executor import Executable, execute
from ovx._utils.sklearn_compat import select_indices

# Per-call overhead equals scoring a few hundred rows. A batch below this row count
# that would call most estimators therefore calls each once, on all rows.
_MIN_LARGE_BATCH_ROWS = 2000
_EXCLUDED = 2**30  # sentinel loss count that excludes a class from the candidates


@dataclass(frozen=True, eq=False)
class PythonQWeighted(VoteOutput):
    """`VoteArgMax` of the `scores` call, or of the `decisions` call if there is one."""

    scores: PythonCall
    decisions: PythonCall | None = None

    def lower_result(self, context: LoweringContext, node: Node) -> Executable:
        return partial(
            self._predict, context.lower_result(node.inputs[0]), context.classes
        )

    def _predict(self, vote: Executable, classes: np.ndarray, batch: InputBatch) -> Any:
        # Each row stores one byte per pair instead of a float64 score.
        chunk_size = get_chunk_row_count(
            len(self.scores.estimators) // 8 + len(classes)
        )
        winners = []
        for start in range(0, batch.n_rows, chunk_size):
            stop = min(start + chunk_size, batch.n_rows)
            X = batch.slice_rows(start, stop)
            chunk = InputBatch(X, stop - start, None, batch.n_jobs)
            winners.append(self._find_winners(vote, chunk, len(classes)))
        return classes[np.concatenate(winners)]

    def _vote_in_full(self, vote: Executable, batch: InputBatch) -> np.ndarray:
        scores = _reject_nan(execute(vote, batch))
        self.scores.nan_check.has_passed = True
        return scores.argmax(axis=1)

    def _find_winners(
        self, vote: Executable, batch: InputBatch, n_classes: int
    ) -> np.ndarray:
        state, check = _QWeightedState(self, batch, n_classes), self.scores.nan_check
        is_checked = check.has_passed and check.is_cacheable
        X, n_rows, n_jobs = batch.X, batch.n_rows, batch.n_jobs
        # A full vote on a small batch needs no second call of an estimator for ties.
        if state.is_small(n_rows) or (
            n_rows < _MIN_LARGE_BATCH_ROWS and not is_checked
        ):
            return self._vote_in_full(vote, batch)
        if not is_checked:
            first_row = InputBatch(select_indices(X, slice(1)), 1, None, n_jobs)
            self._vote_in_full(vote, first_row)
        is_leader = state.find_leaders()
        winners = is_leader.argmax(axis=0)
        if len(tie_rows := np.flatnonzero(is_leader.sum(axis=0) > 1)):
            is_leader = is_leader[:, tie_rows]
            mask = is_leader[state.earlier] | is_leader[state.later]
            X_tied = select_indices(X, tie_rows)
            tie_batch = InputBatch(X_tied, len(tie_rows), None, n_jobs, mask)
            scores = _reject_nan(np.where(is_leader.T, execute(vote, tie_batch), -1))
            winners[tie_rows] = scores.argmax(axis=1)
        return winners


class _QWeightedState:
    """The pairs that have been compared in each row, and the losses of each class."""

    def __init__(self, operator: PythonQWeighted, batch: InputBatch, n_classes: int):
        scores, decisions = operator.scores, operator.decisions
        self._scores = EstimatorInvoker(scores, batch.X, batch.n_jobs)
        self._decisions = decisions and EstimatorInvoker(
            decisions, batch.X, batch.n_jobs
        )
        self._n_rows, self._n_classes = batch.n_rows, n_classes
        self.earlier, self.later = np.triu_indices(n_classes, 1)
        n_pairs = len(self.later)
        self._thresholds = np.broadcast_to(scores.decision_threshold, n_pairs)
        self._pair_indices = np.zeros((n_classes, n_classes), np.intp)
        self._pair_indices[self.earlier, self.later] = np.arange(n_pairs)
        self._pair_indices += self._pair_indices.T
        self._is_compared = np.zeros((n_pairs, batch.n_rows), bool)
        self._losses = np.zeros((n_classes, batch.n_rows), np.int32)

    def is_small(self, n_rows: int) -> bool:
        return self._n_classes / 4 < n_rows < _MIN_LARGE_BATCH_ROWS

    def find_leaders(self) -> np.ndarray:
        """Return the mask of the classes with the fewest losses in the full vote."""
        rows, losses = np.arange(self._n_rows), self._losses
        is_complete = np.zeros(losses.shape, bool)
        min_losses = np.full(len(rows), self._n_classes)
        self._run_single_elimination()
        while len(rows) and not self.is_small(len(rows)):
            open_losses = np.where(is_complete[:, rows], _EXCLUDED, losses[:, rows])
            can_lead = open_losses.min(axis=0) <= min_losses[rows]
            rows, candidates = rows[can_lead], open_losses.argmin(axis=0)[can_lead]
            rows_by_class = {c: rows[candidates == c] for c in np.unique(candidates)}
            self._compare(self._get_rows_by_pair(rows_by_class))
            is_complete[candidates, rows] = True
            min_losses[rows] = np.minimum(min_losses[rows], losses[candidates, rows])
            rows = rows[min_losses[rows] > 0]
        if len(rows):
            self._compare(dict.fromkeys(range(len(self.later)), rows))
        return losses == losses.min(axis=0)

    def _compare(self, rows_by_pair: dict[int, np.ndarray]) -> None:
        """Compare each pair on its rows, skipping rows already compared."""
        results = {}

        def compare_pair(pair: int) -> None:
            rows = rows_by_pair[pair]
            if len(rows := rows[~self._is_compared[pair, rows]]):
                results[pair] = rows, self._predict_pair(pair, rows)

        self._scores.run_tasks(compare_pair, rows_by_pair)
        for pair, (rows, is_later) in results.items():
            self._is_compared[pair, rows] = True
            self._losses[self.earlier[pair], rows[is_later]] += 1
            self._losses[self.later[pair], rows[~is_later]] += 1

    def _predict_pair(self, pair: int, rows: np.ndarray) -> np.ndarray:
        """Return the mask of the `rows` where `pair` predicts its higher class."""
        scores = _reject_nan(self._scores.compute_scores(pair, rows))
        if self._decisions:
            return self._decisions.compute_scores(pair, rows) > 0
        return scores > self._thresholds[pair]

    def _get_rows_by_pair(
        self, rows_by_class: dict[int, np.ndarray]
    ) -> dict[int, np.ndarray]:
        """Return the sorted rows of each pair with a class in `rows_by_class`."""
        rows_by_pair: dict[int, np.ndarray] = {}
        for candidate, rows in rows_by_class.items():
            for other, pair in enumerate(self._pair_indices[candidate].tolist()):
                if other != candidate and pair in rows_by_pair:
                    rows_by_pair[pair] = _merge_sorted(rows_by_pair[pair], rows)
                elif other != candidate:
                    rows_by_pair[pair] = rows
        return rows_by_pair

    def _run_single_elimination(self) -> None:
        """Compare each class in turn with the current undefeated class."""
        rows_by_leader = {0: np.arange(self._n_rows)}
        for index in range(1, self._n_classes):
            pairs = self._pair_indices[index]
            self._compare({pairs[c]: rows for c, rows in rows_by_leader.items()})
            rows_by_leader = {
                leader: leader_rows
                for leader, rows in rows_by_leader.items()
                if len(leader_rows := rows[self._losses[leader, rows] == 0])
            }
            if len(rows := np.flatnonzero(self._losses[index] == 0)):
                rows_by_leader[index] = rows


def _reject_nan(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise ValueError(NAN_SCORE_MESSAGE)
    return scores


def _merge_sorted(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `np.union1d` of sorted arrays, several times faster."""
    merged = np.sort(np.concatenate((first, second)), kind="stable")
    return merged[np.append(True, merged[1:] != merged[:-1])]
