"""Lowering the nodes of a graph to an execution plan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ovx._inputs.batch import InputBatch, InputSignature
from ovx._ir.node import Node
from ovx._kernels.dispatch import FLOAT64
from ovx._runtime.executor import Executable, execute
from ovx._runtime.plan import PlanNode


@dataclass(frozen=True)
class LoweringContext:
    """Lowers each node once, so that all consumers of a node share its stages.

    A node is computed in the float dtype of its source model, unless `use_float64`.
    """

    signature: InputSignature
    classes: Any = None  # the labels of the columns: an array, or one for each output
    use_float64: bool = False
    lowered: dict[tuple[Node, bool], PlanNode] = field(default_factory=dict)

    def lower_result(self, node: Node) -> Executable:
        return node.operator.lower_result(self, node)

    def lower(self, node: Node, use_float64: bool = False) -> PlanNode:
        plan_node = self._lower_once(node, False)
        # A nested plan is float64 itself, but may compute its inputs in float32.
        if (use_float64 or self.use_float64) and (
            plan_node.compute_dtype != FLOAT64 or plan_node.nested_plan
        ):
            return self._lower_once(node, True)
        return plan_node

    def lower_all(
        self, nodes: Sequence[Node], use_float64: bool = False
    ) -> list[PlanNode]:
        """Lower `nodes` to one `compute_dtype`, as one stage or sink requires."""
        plan_nodes = [self.lower(node, use_float64) for node in nodes]
        if len({plan_node.compute_dtype for plan_node in plan_nodes}) > 1:
            return [self.lower(node, use_float64=True) for node in nodes]
        return plan_nodes

    def lower_stage_inputs(
        self, nodes: Sequence[Node], use_float64: bool = False
    ) -> list[PlanNode]:
        """As `lower_all`, but in float64 if that can avoid a nested plan."""
        has_nested_plan = any(self.lower(node).nested_plan for node in nodes)
        return self.lower_all(nodes, use_float64 or has_nested_plan)

    def _lower_once(self, node: Node, use_float64: bool) -> PlanNode:
        if (key := (node, use_float64)) not in self.lowered:
            context = self
            if use_float64 != self.use_float64:
                context = replace(self, use_float64=use_float64)
            self.lowered[key] = node.operator.lower(context, node)
        return self.lowered[key]


def compute_node(node: Node, batch: InputBatch) -> Any:
    """Lower `node` and run it once on the numeric `batch`."""
    assert batch.numeric
    return execute(LoweringContext(batch.numeric.signature).lower_result(node), batch)
