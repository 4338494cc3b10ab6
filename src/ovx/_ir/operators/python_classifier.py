"""The Python fallback for a classifier not composed of binary estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ovx._inputs.array import to_dense
from ovx._inputs.batch import InputBatch
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._ir.operators.python_call import PythonModel, get_chunk_row_count
from ovx._runtime.executor import Executable
from ovx._runtime.plan import ChunkSource, PlanNode
from ovx._utils.estimator_inspection import inherits_from_module


@dataclass(frozen=True, eq=False)
class PythonMethod(PythonModel):
    """The unmodified result of `method` of `classifier`."""

    output_kind = "result"

    classifier: Any
    method: str

    def infer_column_count(self, *inputs: Node) -> int | None:
        return None

    def get_prototype(self) -> Any:
        return self.classifier

    def lower_result(self, context: LoweringContext, node: Node) -> Executable:
        classifier, method = self.classifier, self.method
        return lambda batch: getattr(classifier, method)(
            batch.slice_rows(0, batch.n_rows)
        )


@dataclass(frozen=True, eq=False)
class PythonClassScores(PythonModel):
    """The result of `method` of `classifier`, with one column per class or label.

    If `method` is "predict" or is missing, the result is an indicator matrix.
    """

    classifier: Any
    method: str
    n_classes: int

    def infer_column_count(self, *inputs: Node) -> int:
        return self.n_classes

    def get_prototype(self) -> Any:
        return self.classifier

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        source = ChunkSource(
            self.fetch_scores, None, get_chunk_row_count(self.n_classes)
        )
        return PlanNode.from_source(source, self.n_classes)

    def fetch_scores(self, batch: InputBatch, start: int, stop: int) -> np.ndarray:
        if (cached := batch.score_cache.pop((self.method, start), None)) is not None:
            return cached
        classifier, method = self.classifier, self.method
        X = batch.slice_rows(start, stop)
        if method == "predict":
            return self._compute_indicator(X, stop - start)
        if hasattr(classifier, method):
            scores = self._to_class_columns(getattr(classifier, method)(X))
            self._check_row_count(scores, stop - start)
            return scores
        outputs = (
            classifier.estimators_ if isinstance(classifier.classes_, list) else ()
        )
        if outputs and all(hasattr(model, method) for model in outputs):
            return np.column_stack([getattr(model, method)(X) for model in outputs])
        return self._compute_indicator(X, stop - start).astype(float)

    def _compute_indicator(self, X: Any, n_rows: int) -> np.ndarray:
        y_pred = np.asarray(to_dense(self.classifier.predict(X)))
        self._check_row_count(y_pred, n_rows)
        if isinstance(classes := _get_classes_by_column(self.classifier), list):
            positives = np.array(list(map(_get_positive_class, classes)), object)
            return np.equal(y_pred, positives)
        return y_pred if y_pred.ndim == 2 else y_pred[:, None] == classes

    def _check_row_count(self, result: np.ndarray, n_rows: int) -> None:
        if len(result) != n_rows:
            raise ValueError(
                f"{type(self.classifier).__name__} returned {len(result)} rows for "
                f"an X of length {n_rows}. Pass X in a container with one item for "
                "each row."
            )

    def _to_class_columns(self, result: Any) -> np.ndarray:
        classes = self.classifier.classes_
        if isinstance(result, list):  # a matrix for each output
            result = np.column_stack(
                [
                    matrix[:, len(labels) - 1]
                    * bool(labels[-1] == _get_positive_class(labels))
                    for matrix, labels in zip(result, classes, strict=True)
                ]
            )
        scores = np.asarray(to_dense(result))
        scores = np.column_stack((-scores, scores)) if scores.ndim == 1 else scores
        is_pairwise = (
            getattr(self.classifier, "decision_function_shape", None) == "ovo"
            and len(classes) > 2
            and self.method == "decision_function"
        )
        if is_pairwise or scores.shape[1:] != (self.n_classes,):
            cause = ' (decision_function_shape="ovo")' if is_pairwise else ""
            raise ValueError(
                f"{type(self.classifier).__name__}.{self.method} does not return one "
                f"score for each class{cause}."
            )
        return scores


@dataclass(frozen=True, eq=False)
class PythonRankingKeys(PythonClassScores):
    """Class scores adjusted to rank in the same order as the compiled classifier."""

    is_multilabel: bool

    def fetch_scores(self, batch: InputBatch, start: int, stop: int) -> np.ndarray:
        keys = super().fetch_scores(batch, start, stop)
        batch.score_cache[self.method, start] = keys
        X = batch.slice_rows(start, stop)
        if self.method == "predict_proba":
            keys = self._order_saturated(keys, X)
        if self.is_multilabel:
            return keys
        return np.where(self._compute_indicator(X, stop - start), np.inf, keys)

    def _order_saturated(self, probabilities: np.ndarray, X: Any) -> np.ndarray:
        """Break the ties among probabilities of 0, and of 1, by the raw scores."""
        is_zero, is_one = probabilities == 0, probabilities == 1
        if max(is_zero.sum(axis=1).max(), is_one.sum(axis=1).max()) < 2:
            return probabilities
        scores = _compute_raw_scores(self.classifier, X)
        if scores is None or scores.shape != probabilities.shape:
            return probabilities
        rank = np.argsort(-scores, axis=1, kind="stable").argsort(axis=1)
        return probabilities - is_zero * rank + is_one * (self.n_classes - rank)


def _get_positive_class(classes: np.ndarray) -> Any:
    return classes[-1] if len(classes) > 1 else 1


def _get_classes_by_column(classifier: Any) -> Any:
    """Return `classes_` in column order. A chain stores them in `order_` order."""
    classes, order = classifier.classes_, getattr(classifier, "order_", None)
    if isinstance(classes, list) and order is not None:
        return [classes[position] for position in np.argsort(order)]
    return classes


def _compute_raw_scores(classifier: Any, X: Any) -> np.ndarray | None:
    """Return the non-saturating scores of `classifier`, or None if unavailable."""
    for method in ("predict_joint_log_proba", "decision_function"):
        if hasattr(classifier, method):
            return np.asarray(getattr(classifier, method)(X))
    is_chain = hasattr(classifier, "order_")  # Chained estimators need extra features.
    if is_chain or not inherits_from_module(classifier, "sklearn.multioutput"):
        return None
    columns = []
    for estimator in classifier.estimators_:
        if (scores := _compute_raw_scores(estimator, X)) is None:
            return None
        columns.append(scores if scores.ndim == 1 else scores[:, -1] - scores[:, 0])
    return np.column_stack(columns)
