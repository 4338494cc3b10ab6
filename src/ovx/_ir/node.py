"""Operators, nodes, graph traversal and graph rewriting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from ovx._ir.errors import InvalidGraphError, check_column_count
from ovx._runtime.plan import ExecutionPlan, PlanNode

if TYPE_CHECKING:
    from ovx._ir.lowering import LoweringContext
    from ovx._runtime.executor import Executable

# A container is X or a transformation of it, for a whole batch. A matrix is computed
# tile by tile. A result is what a prediction method returns.
ValueKind = Literal["container", "matrix", "result"]
Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class Operator:
    """An immutable computation. Calling it with nodes returns the node of its output.

    A subclass validates its fields in `__post_init__`, and implements `lower_stage`
    or `lower`; or, if its output is a result, `lower_result`.
    """

    input_kind: ClassVar[ValueKind] = "matrix"
    output_kind: ClassVar[ValueKind] = "matrix"
    requires_float64: ClassVar[bool] = False  # Compute the inputs in float64.
    requires_python: ClassVar[bool] = False  # The operator holds estimator objects.

    def __call__(self, *inputs: Node) -> Node:
        for node in inputs:
            if node.operator.output_kind != self.input_kind:
                raise InvalidGraphError(
                    f"{type(self).__name__} cannot read {type(node.operator).__name__}"
                )
        return Node(self, inputs, self.infer_column_count(*inputs))

    def infer_column_count(self, *inputs: Node) -> int | None:
        """Validate `inputs`, and return the output column count, or None if unknown.

        For a result, this is the number of classes, labels or outputs.
        """
        for node in inputs[1:]:
            check_column_count(type(self).__name__, node.n_columns, inputs[0].n_columns)
        return inputs[0].n_columns

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        """Return the stages that compute the matrix `node`."""
        inputs = context.lower_stage_inputs(node.inputs, self.requires_float64)
        return self.lower_stage(*inputs)

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        """Append the stages of this operator to those of its input."""
        raise InvalidGraphError(f"{type(self).__name__} has no kernel")

    def lower_result(self, context: LoweringContext, node: Node) -> Executable:
        """Return the executable of `node` for a batch. The default yields an array."""
        scores = context.lower(node)
        return ExecutionPlan(scores.kernels.ScoreSink, scores)

    def get_derived(self, key: object, derive: Callable[[], Derived]) -> Derived:
        """Return the cached result of `derive`, so that all plans share one copy."""
        if key not in self._derived:
            self._derived.setdefault(key, derive())
        return self._derived[key]

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """The output of `operator` on `inputs`. It is treated as immutable."""

    operator: Operator
    inputs: tuple[Node, ...]
    n_columns: int | None

    def __repr__(self) -> str:
        inputs = ", ".join(map(repr, self.inputs[:3])) + ", ..." * bool(self.inputs[3:])
        return f"{type(self.operator).__name__}({inputs})"

    def with_inputs(self, inputs: Sequence[Node]) -> Node:
        """Return the operator applied to `inputs`, or `self` if they are unchanged."""
        return self if tuple(inputs) == self.inputs else self.operator(*inputs)


def sort_nodes(roots: Iterable[Node | None]) -> list[Node]:
    """Return `roots` and their ancestors, in topological order."""
    visited: dict[Node, None] = {}

    def visit(node: Node) -> None:
        for input_node in node.inputs:
            if input_node not in visited:
                visit(input_node)
        visited[node] = None

    for root in filter(None, roots):
        visit(root)
    return list(visited)


def rewrite_nodes(
    roots: Sequence[Any], rewrite: Callable[[Node, list[Node]], Node | None]
) -> list[Any]:
    """Return the rewritten `roots`, of which any may be None.

    `rewrite(node, new_inputs)` returns the replacement of `node`, or None to keep its
    operator.
    """
    rewritten: dict[Node, Node] = {}
    for node in sort_nodes(roots):
        inputs = [rewritten[input_node] for input_node in node.inputs]
        rewritten[node] = rewrite(node, inputs) or node.with_inputs(inputs)
    return [root and rewritten[root] for root in roots]


def replace_node(roots: Sequence[Any], old: Node, new: Node) -> list[Any]:
    """Return `roots`, with every use of `old` replaced by `new`."""
    return rewrite_nodes(roots, lambda node, _: new if node is old else None)
