"""The Python fallback for binary estimators: their own methods, on chunks of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.special import expit, log_expit

from ovx._inputs.array import copy_input
from ovx._inputs.batch import InputBatch
from ovx._inputs.containers import reject_unindexable
from ovx._ir.errors import check_column_count
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._ir.operators.model import check_constant_signs
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._runtime.plan import ChunkSource, PlanNode
from ovx._utils.sklearn_compat import count_rows, select_indices
from ovx._utils.thread_limits import get_max_threads
from ovx._utils.thread_pool import parallel_for

Task = TypeVar("Task")

_TARGET_CHUNK_SCORES, _MAX_CHUNK_SCORES = 1 << 22, 1 << 25
# To amortize per-call overhead, a chunk may exceed `_TARGET_CHUNK_SCORES`.
_TARGET_CHUNK_ROWS, _MIN_CHUNK_ROWS = 1 << 14, 1024


def get_chunk_row_count(n_columns: int) -> int:
    n_rows = min(_TARGET_CHUNK_ROWS, _MAX_CHUNK_SCORES // n_columns)
    return max(_MIN_CHUNK_ROWS, n_rows, _TARGET_CHUNK_SCORES // n_columns)


def _compute_decision_values(estimator: Any, X: Any) -> np.ndarray:
    try:
        return np.ravel(estimator.decision_function(X))
    except NotImplementedError:
        return _compute_probabilities(estimator, X) - 0.5


def _compute_nonzero_decision_values(estimator: Any, X: Any) -> np.ndarray:
    values = _compute_decision_values(estimator, X)
    return np.where(values == 0, np.finfo(values.dtype).tiny, values)


def _compute_probabilities(estimator: Any, X: Any) -> np.ndarray:
    return np.asarray(estimator.predict_proba(X))[:, 1]


def _compute_log_odds(estimator: Any, X: Any) -> np.ndarray:
    logs = getattr(estimator, "predict_joint_log_proba", estimator.predict_log_proba)(X)
    with np.errstate(invalid="ignore"):
        return logs[:, 1] - logs[:, 0]


# Functions that return a binary estimator's score per row. The keys are serialized.
_RESPONSE_METHODS: dict[str, Callable[[Any, Any], np.ndarray]] = {
    "decision_value": _compute_decision_values,
    # For an estimator that predicts 1 at a decision value of exactly 0.
    "inclusive_decision_value": _compute_nonzero_decision_values,
    "probability": _compute_probabilities,
    "log_odds": _compute_log_odds,
    "prediction": lambda estimator, X: np.ravel(estimator.predict(X)),
    "centered_prediction": lambda e, X: np.ravel(e.predict(X)) - np.float32(0.5),
}


@dataclass(frozen=True, eq=False)
class PythonModel(Operator):
    """An operator that passes X to the methods of a classifier."""

    requires_python = True

    def get_prototype(self) -> Any:
        """Return an estimator that represents the accepted input types."""
        raise NotImplementedError


@dataclass
class NanCheck:
    """Whether every estimator has returned a non-NaN score. It is not serialized."""

    has_passed: bool = False
    is_cacheable: bool = True  # False once the user can modify the estimators


@dataclass(frozen=True, eq=False)
class PythonCall(PythonModel):
    """One column for each of `estimators`, from its entry in `response_methods`."""

    estimators: Sequence[Any]
    response_methods: tuple[str, ...]
    decision_threshold: Any = 0.0  # the score above which each estimator predicts 1
    kernel_columns: Sequence[Any] | None = None  # column indices per estimator
    copies_input: bool = False  # an estimator could modify X in place
    requires_serial_execution: bool = False
    constant_signs: dict[int, int] = field(default_factory=dict)
    allows_row_scaling: bool = False  # see `Sigmoid.allows_row_scaling`

    def __post_init__(self) -> None:
        n_outputs = len(self.estimators)
        check_constant_signs(self.constant_signs, n_outputs)
        check_column_count("response_methods", len(self.response_methods), n_outputs)
        if self.kernel_columns is not None:
            check_column_count("kernel_columns", len(self.kernel_columns), n_outputs)

    def infer_column_count(self, *inputs: Node) -> int:
        return len(self.estimators)

    def get_prototype(self) -> Any:
        indices = range(len(self.estimators))
        index = next((i for i in indices if i not in self.constant_signs), 0)
        return self.estimators[index]

    @cached_property
    def nan_check(self) -> NanCheck:
        return NanCheck()

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        n_outputs = len(self.estimators)
        source = ChunkSource(self._fetch_scores, None, get_chunk_row_count(n_outputs))
        return PlanNode.from_source(source, n_outputs)

    def _fetch_scores(self, batch: InputBatch, start: int, stop: int) -> np.ndarray:
        invoker = EstimatorInvoker(self, batch.slice_rows(start, stop), batch.n_jobs)
        if batch.evaluation_mask is not None:
            return invoker.compute_masked(batch.evaluation_mask[:, start:stop]).T
        scores = invoker.compute_all()
        if self.allows_row_scaling:
            invoker.rescale_underflows(scores)
        return scores.T


class EstimatorInvoker:
    """Calls the estimators of a `PythonCall` on one X."""

    def __init__(self, call: PythonCall, X: Any, n_jobs: int | None) -> None:
        reject_unindexable(X, "X")
        self._call, self._X, self.n_rows = call, X, count_rows(X)
        is_parallel = n_jobs and not call.requires_serial_execution
        self._n_threads = get_max_threads(n_jobs) if is_parallel else 1

    def compute_scores(self, index: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the scores of estimator `index` for `rows` (default: all rows)."""
        call, X, n_rows = self._call, self._X, self.n_rows
        if rows is not None and len(rows) < n_rows:
            X, n_rows = select_indices(X, rows), len(rows)
        elif call.copies_input:
            X = copy_input(X)
        if call.kernel_columns is not None:
            X = select_indices(X, call.kernel_columns[index], axis=1)
        response_method = _RESPONSE_METHODS[call.response_methods[index]]
        scores = response_method(call.estimators[index], X)
        if scores.shape != (n_rows,):
            raise ValueError(
                f"Binary model {index} returned {scores.size} scores for {n_rows} rows."
            )
        return scores

    def run_tasks(self, run: Callable[[Task], None], tasks: Iterable[Task]) -> None:
        """Call `run` on each task, on the threads that `n_jobs` allows."""
        if self._n_threads == 1:
            for task in tasks:
                run(task)
            return
        from sklearn import config_context, get_config

        config = get_config()  # scikit-learn's configuration is thread-local.

        def run_on_thread(thread_tasks: Iterator[Task]) -> None:
            with config_context(**config):
                for task in thread_tasks:
                    run(task)

        parallel_for(tasks, run_on_thread, self._n_threads)

    def compute_all(self) -> np.ndarray:
        """Return (n_estimators, n_rows) scores; float32 if the first result is."""
        signs, n_outputs = self._call.constant_signs, len(self._call.estimators)
        indices = [index for index in range(n_outputs) if index not in signs]
        first = self.compute_scores(indices[0]) if indices else np.empty(0)
        dtype = FLOAT32 if first.dtype == FLOAT32 else FLOAT64
        scores = np.empty((n_outputs, self.n_rows), dtype)
        for index, sign in signs.items():
            scores[index] = sign and sign * np.inf

        def fill_row(index: int) -> None:
            scores[index] = first if index == indices[0] else self.compute_scores(index)

        self.run_tasks(fill_row, indices)
        return scores

    def compute_masked(self, mask: np.ndarray) -> np.ndarray:
        """Return (n_estimators, n_rows) scores, with 0 where `mask` is False."""
        scores = np.zeros(mask.shape)

        def fill_row(index: int) -> None:
            rows = np.flatnonzero(mask[index])
            scores[index, rows] = self.compute_scores(index, rows)

        self.run_tasks(fill_row, np.flatnonzero(mask.any(axis=1)).tolist())
        return scores

    def rescale_underflows(self, probabilities: np.ndarray) -> None:
        """Restore the ratios in each row whose sigmoid probabilities all underflow."""
        limits = np.finfo(probabilities.dtype)
        rows = np.flatnonzero(probabilities.max(axis=0) < limits.tiny / limits.eps)
        if not len(rows) or self._call.kernel_columns is not None:
            return
        with np.errstate(divide="ignore"):
            logs = np.log(probabilities[:, rows].clip(0), dtype=FLOAT64)
        for index, estimator in enumerate(self._call.estimators):
            is_clipped = getattr(estimator, "loss", None) == "modified_huber"
            if index in self._call.constant_signs or is_clipped:
                continue
            if hasattr(estimator, "decision_function"):
                X = select_indices(self._X, rows)
                values = _compute_decision_values(estimator, X).astype(FLOAT64)
                is_underflow = expit(values) <= 2 * limits.tiny
                logs[index, is_underflow] = log_expit(values[is_underflow])
        probabilities[:, rows] = np.exp(logs - logs.max(axis=0).clip(min=-1e308))
