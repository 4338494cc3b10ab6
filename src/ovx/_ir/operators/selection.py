"""The operators that select classes or labels by their scores."""

from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ovx._inputs.array import build_csr
from ovx._ir.errors import check_array, check_column_count, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._ir.operators.model import check_constant_signs
from ovx._runtime.plan import ExecutionPlan

# The result of a sparse sink: the per-row label counts with a leading 0, and the
# arrays of each chunk, keyed by its start row.
_SparseChunks = tuple[np.ndarray, dict[int, tuple[np.ndarray, ...]]]


@dataclass(frozen=True, eq=False)
class OutputOperator(Operator):
    """Lowers to the sink of a plan."""

    output_kind = "result"


@dataclass(frozen=True, eq=False)
class ToVector(OutputOperator):
    """Column 0 of a one-column input, else column 1 minus column 0."""

    def infer_column_count(self, *inputs: Node) -> None:
        check_value("n_columns", inputs[0].n_columns, inputs[0].n_columns in (1, 2))

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        scores = context.lower(node.inputs[0])
        sink_class = scores.kernels.ScoreSink
        if scores.n_columns == 1:
            return ExecutionPlan(partial(sink_class, as_vector=True), scores)
        return ExecutionPlan(
            sink_class, scores, postprocess=lambda s: s[:, 1] - s[:, 0]
        )


@dataclass(frozen=True, eq=False)
class ArgMax(OutputOperator):
    """The class of each row's highest score. NaN in a second input also raises."""

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        inputs = context.lower_all(node.inputs)
        create_sink = partial(inputs[0].kernels.ArgMaxSink, labels=context.classes)
        return ExecutionPlan(create_sink, *inputs)


@dataclass(frozen=True, eq=False)
class TopK(OutputOperator):
    """The `labels` of each row's `k` highest ranking keys, and their scores."""

    k: int
    labels: np.ndarray

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        keys, scores = context.lower_all(node.inputs)
        create_sink = partial(keys.kernels.TopKSink, labels=self.labels, k=self.k)
        return ExecutionPlan(create_sink, keys, scores, n_passes=min(self.k, 16))


@dataclass(frozen=True, eq=False)
class Threshold(OutputOperator):
    """The indicator matrix of the scores that exceed `thresholds`, by default 0.

    NaN in a second input also raises.
    """

    is_sparse: bool = False
    thresholds: np.ndarray | None = None

    def infer_column_count(self, *inputs: Node) -> int | None:
        if self.thresholds is not None:
            check_array("thresholds", self.thresholds, (inputs[0].n_columns or 0,))
        return super().infer_column_count(*inputs)

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        inputs = context.lower_all(node.inputs)
        kernels, thresholds = inputs[0].kernels, _get_or_zero(self.thresholds)
        if not self.is_sparse:
            create_sink = partial(kernels.DenseIndicatorSink, thresholds=thresholds)
            return ExecutionPlan(create_sink, *inputs)
        return ExecutionPlan(
            partial(kernels.SparseIndicatorSink, thresholds=thresholds),
            *inputs,
            postprocess=partial(_build_indicator, inputs[0].n_columns),
        )


@dataclass(frozen=True, eq=False)
class SelectLabels(OutputOperator):
    """As `Threshold`, with ranking keys and output scores as two more inputs.

    It returns the number of labels in each row, and all their columns and scores.
    """

    thresholds: np.ndarray | None
    min_labels: int
    max_labels: int
    sorts_by_rank: bool

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        inputs = context.lower_all(node.inputs)
        create_sink = partial(
            inputs[0].kernels.ScoredLabelSink,
            thresholds=_get_or_zero(self.thresholds),
            min_labels=self.min_labels,
            max_labels=self.max_labels,
            sort_by_rank=self.sorts_by_rank,
        )
        return ExecutionPlan(
            create_sink, *inputs, postprocess=_concatenate_chunks, n_passes=2
        )


@dataclass(frozen=True, eq=False)
class BinaryMultiOutput(OutputOperator):
    """For each output, its second class where its score is positive, else its first."""

    # For a classifier chain, the column of each array of classes. Implies float64.
    order: tuple[int, ...] = ()
    constant_signs: dict[int, int] = field(default_factory=dict)

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        scores, classes = context.lower(node.inputs[0]), context.classes
        pairs = np.concatenate([labels[[0, -1]] for labels in classes]).reshape(-1, 2)
        pairs = pairs[np.argsort(self.order)].astype(float) if self.order else pairs
        create_sink = partial(scores.kernels.DenseIndicatorSink, thresholds=0.0)
        indicators = np.tile([0, 1], (len(pairs), 1))
        for output in (i for i, labels in enumerate(classes) if len(labels) == 1):
            indicators[output] = self.constant_signs.get(output, -1) > 0
        is_numeric = pairs.dtype.kind in "biuf" and pairs.dtype.itemsize <= 8
        if is_numeric and np.array_equal(pairs, indicators):
            return ExecutionPlan(partial(create_sink, dtype=pairs.dtype), scores)
        return ExecutionPlan(
            partial(create_sink, dtype=np.dtype(bool)),
            scores,
            postprocess=lambda is_second: np.where(is_second, pairs[:, 1], pairs[:, 0]),
        )


@dataclass(frozen=True, eq=False)
class SplitBinaryProbabilities(OutputOperator):
    """A two-class probability matrix per column; one-class for a constant model."""

    constant_signs: dict[int, int]

    def infer_column_count(self, *inputs: Node) -> int | None:
        check_constant_signs(self.constant_signs, inputs[0].n_columns or 0)
        return inputs[0].n_columns

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        scores = context.lower(node.inputs[0])

        def split_outputs(values: np.ndarray) -> list[np.ndarray]:
            matrices = list(values.reshape(scores.n_columns, -1, 2))
            for output, sign in self.constant_signs.items():
                matrices[output] = matrices[output][:, [int(sign > 0)]]
            return matrices

        sink_class = scores.kernels.GroupedScoreSink
        return ExecutionPlan(sink_class, scores, postprocess=split_outputs, n_passes=3)


@dataclass(frozen=True, eq=False)
class GroupedOperator(OutputOperator):
    """Reads one group of columns for each output."""

    group_sizes: tuple[int, ...]

    def infer_column_count(self, *inputs: Node) -> int:
        check_column_count("the groups", sum(self.group_sizes), inputs[0].n_columns)
        return len(self.group_sizes)


@dataclass(frozen=True, eq=False)
class GroupedArgMax(GroupedOperator):
    """The class of the highest score in each group."""

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        scores = context.lower(node.inputs[0])
        create_sink = partial(
            scores.kernels.GroupedArgMaxSink,
            labels=np.concatenate(context.classes),
            group_sizes=self.group_sizes,
        )
        return ExecutionPlan(create_sink, scores, n_passes=3)


@dataclass(frozen=True, eq=False)
class SplitGroups(GroupedOperator):
    """A list with the matrix of each group."""

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        scores, sizes = context.lower(node.inputs[0]), self.group_sizes

        def split_groups(values: np.ndarray) -> list[np.ndarray]:
            n_rows = len(values) // scores.n_columns
            return [
                values[(stop - size) * n_rows : stop * n_rows].reshape(n_rows, size)
                for size, stop in zip(sizes, accumulate(sizes), strict=True)
            ]

        create_sink = partial(scores.kernels.GroupedScoreSink, group_sizes=sizes)
        return ExecutionPlan(create_sink, scores, postprocess=split_groups)


def build_csr_from_counts(
    counts: np.ndarray, columns: np.ndarray, values: np.ndarray, n_columns: int
) -> Any:
    """Return the CSR matrix with row lengths `counts`, in the narrowest index dtype."""
    indptr = np.zeros(len(counts) + 1, np.int32 if len(columns) < 2**31 else np.int64)
    counts.cumsum(dtype=indptr.dtype, out=indptr[1:])
    return build_csr(values, columns, indptr, n_columns)


def _get_or_zero(thresholds: np.ndarray | None) -> float | np.ndarray:
    return 0.0 if thresholds is None else thresholds


def _concatenate_chunks(result: _SparseChunks) -> tuple[np.ndarray, ...]:
    """Return the per-row label counts, followed by the concatenated chunk arrays."""
    counts, chunks = result
    sorted_chunks = [chunks.pop(start) for start in sorted(chunks)]
    return counts[1:], *map(np.concatenate, zip(*sorted_chunks, strict=True))


def _build_indicator(n_labels: int, result: _SparseChunks) -> Any:
    counts, columns = _concatenate_chunks(result)
    ones = np.ones(len(columns), np.int64)
    return build_csr_from_counts(counts, columns, ones, n_labels)
