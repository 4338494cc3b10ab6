"""Utilities shared by the tree importers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovx._core import sort_breadth_first
from ovx._importers.registry import ImportedClassifier
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.columns import Concat
from ovx._ir.operators.input import Input
from ovx._ir.operators.scaling import RequireDense
from ovx._ir.operators.tree_ensemble import TreeEnsemble, TreeInputPolicy
from ovx._ir.outputs import build_argmax_outputs
from ovx._ir.scores import SIGMOID, SOFTMAX
from ovx._kernels.dispatch import FLOAT32, FLOAT64


class TreeStructure(NamedTuple):
    """The concatenated nodes of multiple trees, in the source library's order."""

    node_counts: np.ndarray  # shape (n_trees,)
    left_children: np.ndarray  # relative to the root of the tree; -1 for a leaf
    right_children: np.ndarray
    features: np.ndarray

    def sort_nodes(self, n_features: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the breadth-first order and the node counts, or raise ValueError."""
        arrays = self.left_children, self.right_children, self.node_counts
        order, counts = sort_breadth_first(*(np.asarray(a, np.int64) for a in arrays))
        features = self.features[order][self.left_children[order] != -1]
        if not 0 <= features.min(initial=0) <= features.max(initial=0) < n_features:
            raise ValueError(
                f"A tree is invalid: a feature index is outside [0, {n_features})."
            )
        return order, counts


class TreeNodeArrays(NamedTuple):
    structure: TreeStructure
    thresholds: np.ndarray  # A row goes right if float64(x) > threshold.
    missing_goes_right: np.ndarray
    values: np.ndarray  # leaf values, indexed by node

    def build_operator(
        self,
        n_features: int,
        policy: TreeInputPolicy,
        intercept: float = 0,
        divisor: float = 1,
        dtype: str = "float64",
    ) -> TreeEnsemble:
        """Return the operator whose only output sums all trees."""
        order, node_counts = self.structure.sort_nodes(n_features)
        is_leaf = self.structure.left_children[order] == -1
        values = np.where(is_leaf, self.values[order], self.thresholds[order])
        if np.isnan(values).any():
            raise UnsupportedModelError("a tree has a threshold or a value of NaN")
        return TreeEnsemble(
            np.where(is_leaf, -1, self.structure.features[order]).astype(np.int32),
            values.astype(FLOAT64),
            self.missing_goes_right[order].astype(bool),
            node_counts,
            np.array([len(node_counts)]),
            np.array([intercept], float),
            np.array([divisor], float),
            n_features,
            dtype,
            policy,
        )


def check_exact_features(features: Node) -> None:
    """Raise if a kernel computes `features`: a 1-ULP error can change the leaf."""
    while isinstance(features.operator, RequireDense):
        (features,) = features.inputs
    if not isinstance(features.operator, Input):
        raise UnsupportedModelError("the trees are preceded by unshared transformers")


def convert_float32_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return `t` such that `x > t` in float64 equals `float32(x) > thresholds`."""
    with np.errstate(over="ignore", invalid="ignore"):
        lower_bound = thresholds.astype(FLOAT32)
        np.nextafter(
            lower_bound, -np.inf, out=lower_bound, where=lower_bound > thresholds
        )
        upper_bound = np.nextafter(lower_bound, np.float32(np.inf))
        midpoint = (lower_bound.astype(FLOAT64) + upper_bound) / 2
        rounds_up = midpoint.astype(FLOAT32) > lower_bound
        return np.nextafter(midpoint, -np.inf, out=midpoint, where=rounds_up)


def build_booster(
    operators: Sequence[TreeEnsemble], features: Node, **options: bool
) -> ImportedClassifier:
    """Return a binary classifier for one operator, else a multiclass classifier.

    `options` are fields of `Scores`.
    """
    if len(operators) == 1:
        return SIGMOID.apply(operators[0](features), **options)
    raw = Concat()(*(operator(features) for operator in operators))
    return build_argmax_outputs(SOFTMAX.apply(raw, **options))
