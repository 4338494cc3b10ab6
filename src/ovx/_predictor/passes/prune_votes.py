"""Skipping the pairwise comparisons that cannot change the one-vs-one prediction."""

from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from ovx._core import MIN_LARGE_BATCH_ROWS
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, sort_nodes
from ovx._ir.operators.linear import PackedLinear
from ovx._ir.operators.pairwise import VoteArgMax
from ovx._ir.operators.python_call import PythonCall
from ovx._ir.operators.python_pairwise import PythonQWeighted
from ovx._ir.operators.scaling import ModelInput
from ovx._ir.operators.selection import OutputOperator
from ovx._ir.outputs import METHODS
from ovx._runtime.cost_model import MAX_DERIVED_BYTES
from ovx._runtime.plan import ExecutionPlan
from ovx._utils.memory import CACHE_LINE_BYTES

# At or above this n_classes, gathering per-class weights is faster for any batch.
_MIN_CLASSES_TO_GATHER = 256
_N_ROUNDS = 3.5  # QWeighted cost in rounds, including initialization and overhead
# Per-class cost of gathering the weights for a sparse row, in bytes read.
_GATHERED_BYTES = 2 * CACHE_LINE_BYTES

# Modules whose estimators return NaN, or raise, for all valid rows or for none.
# Excluded: encoders and `CategoricalNB` (categories differ per pair), `NMF` (rejects
# negative output of a pair's scaler), and searches, which may select any of those.
_ROW_INDEPENDENT_MODULES = tuple(
    """sklearn.calibration sklearn.compose._column_transformer
    sklearn.decomposition._pca sklearn.decomposition._truncated_svd
    sklearn.discriminant_analysis sklearn.ensemble sklearn.feature_extraction
    sklearn.feature_selection._univariate_selection sklearn.gaussian_process
    sklearn.impute sklearn.linear_model sklearn.naive_bayes sklearn.neighbors
    sklearn.neural_network sklearn.pipeline sklearn.preprocessing._data
    sklearn.preprocessing._polynomial sklearn.svm sklearn.tree lightgbm xgboost
    ovx.feature_extraction""".split()
)
_ROW_DEPENDENT_CLASSES = (
    "CategoricalNB RadiusNeighborsClassifier PowerTransformer".split()
)
_FUNCTION_PARAMETERS = "kernel", "metric", "weights"


@dataclass(frozen=True, eq=False)
class QWeighted(OutputOperator):
    """`VoteArgMax` of `linear`, at the cost of a product with `n_columns` columns."""

    linear: PackedLinear
    tables: Any
    n_columns: float

    def infer_column_count(self, *inputs: Node) -> None:
        return None

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        features = ModelInput(context, node.inputs[0])
        stage, _ = self.linear.lower_input(features)
        sink_class = stage.kernels.QWeightedSink
        return ExecutionPlan(
            partial(sink_class, tables=self.tables, labels=context.classes),
            stage,
            cost=self.linear.estimate_cost(features, stage, self.n_columns),
        )


def prune_pairwise_votes(output: Node, context: LoweringContext) -> Node:
    if not isinstance(output.operator, VoteArgMax):
        return output
    (votes,) = output.inputs
    scores, *decisions = votes.inputs
    if isinstance(scores.operator, PackedLinear) and not decisions:
        return _prune_linear_votes(scores.operator, scores.inputs[0], context) or output
    operators: list[Any] = [node.operator for node in sort_nodes([scores])]
    calls = [operator for operator in operators if isinstance(operator, PythonCall)]
    if calls and _can_skip_comparisons(calls[0]):
        operators = [calls[0], *(node.operator for node in decisions)]
        return PythonQWeighted(*operators)(votes)
    return output


def _prune_linear_votes(
    linear: PackedLinear, input_node: Node, context: LoweringContext
) -> Node | None:
    features = ModelInput(context, input_node)
    stage, weights = linear.lower_input(features)
    kernels, itemsize = stage.kernels, stage.compute_dtype.itemsize
    n_classes = len(context.classes)
    n_padded_classes = -(-n_classes // kernels.n_lanes) * kernels.n_lanes
    table_bytes = (linear.n_features + 1) * n_padded_classes * itemsize
    has_tables = n_classes * table_bytes <= MAX_DERIVED_BYTES
    n_columns = _N_ROUNDS * n_padded_classes
    if features.is_sparse and not has_tables:
        n_columns = _GATHERED_BYTES * n_classes / itemsize
    is_amortized = (
        has_tables
        or features.signature.min_rows >= MIN_LARGE_BATCH_ROWS
        or n_classes >= _MIN_CLASSES_TO_GATHER
    )
    if n_columns >= linear.n_outputs or not is_amortized:
        return None
    tables = linear.get_derived(
        (kernels.PerClassWeightTables, weights),
        lambda: kernels.PerClassWeightTables(weights, n_classes, has_tables),
    )
    # With non-finite weights, a skipped comparison could mask NaN.
    return (
        QWeighted(linear, tables, n_columns)(input_node) if tables.is_finite else None
    )


def _can_skip_comparisons(call: PythonCall) -> bool:
    """Whether skipping a comparison cannot mask a NaN score or an exception.

    Otherwise the outcome for a row would depend on the size of its batch.
    """
    estimators = call.estimators
    if call.constant_signs or not all(hasattr(e, "get_params") for e in estimators):
        return False
    if any(name in vars(e) for e in estimators for name in METHODS):
        return False
    for estimator in {type(e): e for e in estimators}.values():
        parts = (estimator, *estimator.get_params(deep=True).values())
        if any(_can_fail_for_some_rows(part) for part in parts if hasattr(part, "fit")):
            return False
    return True


def _can_fail_for_some_rows(estimator: Any) -> bool:
    cls = type(estimator)
    # Without smoothing, naive Bayes has infinite log-probabilities for some features.
    is_unsmoothed = hasattr(estimator, "force_alpha") and not np.all(estimator.alpha)
    parameters = (getattr(estimator, name, None) for name in _FUNCTION_PARAMETERS)
    return (
        not cls.__module__.startswith(_ROW_INDEPENDENT_MODULES)
        or cls.__name__ in _ROW_DEPENDENT_CLASSES
        or is_unsmoothed
        or any(isinstance(parameter, FunctionType) for parameter in parameters)
    )
