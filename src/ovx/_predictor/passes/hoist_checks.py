"""Moving the checks for dense input to the `Input`, which runs them once per call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ovx._ir.graph import find_input
from ovx._ir.node import Node, rewrite_nodes, sort_nodes
from ovx._ir.operators.input import Input
from ovx._ir.operators.scaling import RequireDense, split_feature_transforms


def hoist_dense_checks(roots: Sequence[Node | None]) -> list[Any]:
    """Remove every `RequireDense`. The output of a model is always dense."""
    nodes = sort_nodes(roots)
    if not (checks := [node for node in nodes if type(node.operator) is RequireDense]):
        return list(roots)
    features = new_features = find_input(nodes)
    for check in checks:
        matrix, transforms = split_feature_transforms(check)
        if matrix is features and isinstance(schema := features.operator, Input):
            schema = replace(schema, sparse_input_error=transforms[-1].message)
            new_features = schema(*features.inputs)
            break

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if type(node.operator) is RequireDense:
            return inputs[0]
        return new_features if node is features else None

    return rewrite_nodes(roots, rewrite)
