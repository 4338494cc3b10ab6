"""The operators that select, concatenate and average columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ovx._ir.errors import UnsupportedModelError, check_column_count, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._ir.operators.activations import (
    Affine,
    ElementwiseOperator,
    Sigmoid,
    lower_mean,
)
from ovx._ir.operators.model import Constant
from ovx._runtime.plan import PlanNode


def get_column_count(node: Node) -> int:
    check_value("n_columns", node.n_columns, node.n_columns)
    return node.n_columns or 0


@dataclass(frozen=True, eq=False)
class Slice(Operator):
    start: int
    n_columns: int

    def infer_column_count(self, *inputs: Node) -> int:
        stop, n_columns = self.start + self.n_columns, get_column_count(inputs[0])
        check_value(
            "(start, stop)", (self.start, stop), 0 <= self.start < stop <= n_columns
        )
        return self.n_columns

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        scores = context.lower(node.inputs[0])
        if self.n_columns == scores.n_columns:
            return scores
        view = scores.append_stage(
            scores.kernels.SliceStage,
            self.start,
            self.n_columns,
            n_columns=self.n_columns,
            n_passes=0,
        )
        return replace(view, has_float32_activation=scores.has_float32_activation)


@dataclass(frozen=True, eq=False)
class Concat(Operator):
    def infer_column_count(self, *inputs: Node) -> int:
        return sum(map(get_column_count, inputs))

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        return PlanNode.concatenate(context.lower_stage_inputs(node.inputs))


@dataclass(frozen=True, eq=False)
class Mean(Operator):
    """The mean of `n_groups` equal groups of the concatenated columns of its inputs."""

    n_groups: int

    def infer_column_count(self, *inputs: Node) -> int:
        n_columns, n_groups = sum(map(get_column_count, inputs)), self.n_groups
        check_value("n_groups", n_groups, n_groups > 0 and n_columns % n_groups == 0)
        return n_columns // n_groups

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        first, *other_inputs = node.inputs
        if isinstance(first.operator, Sigmoid) and not other_inputs:  # one fused stage
            (scores,) = context.lower_stage_inputs(first.inputs)
            return first.operator.lower_mean(scores, self.n_groups)
        groups = context.lower_stage_inputs(node.inputs)
        return lower_mean(PlanNode.concatenate(groups), self.n_groups)


@dataclass(frozen=True, eq=False)
class BinaryExpand(Operator):
    """The scores of two classes from one column: `(total - x, x)`."""

    total: float = 0.0

    def infer_column_count(self, *inputs: Node) -> int:
        check_column_count("a binary model", inputs[0].n_columns, 1)
        return 2

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        stage_class = scores.kernels.BinaryExpandStage
        return scores.append_stage(stage_class, self.total, n_columns=2)


def override_columns(scores: Node, values: dict[int, float]) -> Node:
    """Return `scores`, with the columns at the keys of `values` set to those values."""
    if not values:
        return scores
    low, high = np.full((2, get_column_count(scores)), [[-np.inf], [np.inf]])
    low[list(values)] = high[list(values)] = list(values.values())
    return Affine(low=low, high=high)(scores)


class ColumnStacker:
    """Concatenates the one-column nodes of binary models, before their activations.

    `[Sigmoid(a), Sigmoid(b)]` becomes `Sigmoid(Concat(a, b))`, so the number of
    activation nodes does not grow with the number of models. Equal lists map to the
    same node. A `Constant` replaces every node of a constant model.
    """

    def __init__(self) -> None:
        self._stacked: dict[tuple[Node, ...], Node] = {}

    def stack(self, nodes: Sequence[Node]) -> Node:
        if (key := tuple(nodes)) not in self._stacked:
            self._stacked[key] = self._stack(nodes)
        return self._stacked[key]

    def _stack(self, nodes: Sequence[Node]) -> Node:
        model_nodes = [node for node in nodes if type(node.operator) is not Constant]
        first = model_nodes[0]
        if not any(
            isinstance(n.operator, ElementwiseOperator | Mean) for n in model_nodes
        ):
            return Concat()(*nodes) if nodes[1:] else first
        if len({(type(node.operator), len(node.inputs)) for node in model_nodes}) > 1:
            raise UnsupportedModelError("the models have different activations")
        inputs = self.stack(
            [  # for a mean: every model's first fold, then every model's second, ...
                node.inputs[fold] if node.inputs else node
                for fold in range(len(first.inputs))
                for node in nodes
            ]
        )
        if not isinstance(first.operator, ElementwiseOperator):
            return first.operator(inputs)
        operators = [(node if node.inputs else first).operator for node in nodes]
        return first.operator.concatenate(operators)(inputs)  # type: ignore[arg-type]
