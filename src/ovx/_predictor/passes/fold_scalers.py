"""Folding affine scalers into the weights of the linear models that read them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import scipy.sparse as sp

from ovx._ir.node import Node, rewrite_nodes, sort_nodes
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.model import ModelOperator
from ovx._ir.operators.scaling import PromoteIntegers, Scale, split_feature_transforms
from ovx._kernels.dispatch import FLOAT32


def get_features_key(features: Node) -> tuple[Node, Hashable]:
    """Return a key that is equal for nodes with the same matrix and transforms."""
    matrix, transforms = split_feature_transforms(features)
    return matrix, tuple(transform.key for transform in transforms)


def fold_scalers(roots: Sequence[Node | None]) -> list[Any]:
    """Folding promotes weights to float64, so float32 models keep a shared scaler."""
    nodes = sort_nodes(roots)
    if not any(type(node.operator) is Scale for node in nodes):
        return list(roots)
    transforms_by_matrix = defaultdict(set)
    for node in nodes:
        if isinstance(node.operator, ModelOperator):
            matrix, transforms = get_features_key(node.inputs[0])
            transforms_by_matrix[matrix].add(transforms)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if not isinstance(node.operator, Linear):
            return None
        matrix, _ = split_feature_transforms(node.inputs[0])
        is_shared = len(transforms_by_matrix[matrix]) == 1
        if is_shared and node.operator.weights.dtype == FLOAT32:
            return None
        return _fold_into_linear(node.operator, inputs[0])

    return rewrite_nodes(roots, rewrite)


def _fold_into_linear(linear: Linear, features: Node) -> Node:
    """Return `linear(features)`, with the trailing affine scalers folded in."""
    input_node = features
    while (
        isinstance(scaler := features.operator, Scale)
        and scaler.is_affine
        and not sp.issparse(linear.weights)
    ):
        linear, (features,) = linear.fold_scaler(scaler), features.inputs
    if features is not input_node and type(features.operator) not in (
        Scale,
        PromoteIntegers,
    ):
        features = PromoteIntegers()(features)
    return linear(features)
