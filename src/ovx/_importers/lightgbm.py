"""LightGBM's classifier, imported from its text model format."""

from typing import Any

import numpy as np

from ovx._importers.registry import (
    ImportedClassifier,
    check_supported_values,
    register_classifier,
)
from ovx._importers.tree_utils import (
    TreeNodeArrays,
    TreeStructure,
    build_booster,
    check_exact_features,
)
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.tree_ensemble import TreeInputPolicy

_HEADER_KEYS = """
    tree version num_class num_tree_per_iteration label_index max_feature_idx objective
    feature_names feature_infos monotone_constraints tree_sizes
"""
_TREE_KEYS = """
    num_leaves num_cat split_feature split_gain threshold decision_type left_child
    right_child leaf_value leaf_weight leaf_count internal_value internal_weight
    internal_count is_linear shrinkage
"""
# The bits of a split's `decision_type`.
_CATEGORICAL, _MISSING_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads |x| <= 1e-35 as 0.
_POLICY = TreeInputPolicy(rounds_integers=True)


@register_classifier("lightgbm.LGBMClassifier")
def import_lightgbm(estimator: Any, features: Node) -> ImportedClassifier:
    check_exact_features(features)
    if callable(estimator.objective_):
        raise UnsupportedModelError("LightGBM has a custom objective")
    if estimator.booster_.pandas_categorical:
        raise UnsupportedModelError("LightGBM has categorical features")
    # LightGBM passes its parameters to `predict`, where `pred*` parameters apply.
    predict_options = (name for name in vars(estimator) if name.startswith("pred"))
    check_supported_values("LightGBM's parameter", predict_options, "")
    # `model_to_string` truncates at `best_iteration`, as `predict` does.
    text, _, parameters = estimator.booster_.model_to_string().partition(
        "\nend of trees"
    )
    boosting = parameters.partition("[boosting: ")[2].partition("]")[0]
    check_supported_values("LightGBM's boosting", [boosting], "gbdt goss")
    header_text, *blocks = text.split("\nTree=")
    header = _parse_entries(header_text.split("\n"))
    check_supported_values("LightGBM's key", header, _HEADER_KEYS)
    check_supported_values("LightGBM's format", [header["version"]], "v3 v4")
    n_features, n_outputs = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    objective = (
        f"multiclass num_class:{n_outputs}" if n_outputs > 2 else "binary sigmoid:1"
    )
    check_supported_values("the objective", header["objective"].split(), objective)
    if not (trees := [_parse_entries(block.split("\n")[1:]) for block in blocks]):
        raise UnsupportedModelError("LightGBM has no trees")
    operators = [
        _get_node_arrays(trees[output::n_outputs]).build_operator(n_features, _POLICY)
        for output in range(n_outputs)
    ]
    has_decision_values = hasattr(estimator, "decision_function")
    return build_booster(operators, features, has_decision_values=has_decision_values)


def _parse_entries(lines: list[str]) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in lines if line)


def _get_node_arrays(trees: list[dict[str, str]]) -> TreeNodeArrays:
    """Return the node arrays of `trees`, each with split nodes before leaf nodes."""

    def concatenate(key: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(" ".join(tree[key] for tree in trees).split(), dtype)

    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise UnsupportedModelError("LightGBM has linear_tree")
    flags = concatenate("decision_type")
    if (flags & _CATEGORICAL).any():
        raise UnsupportedModelError("LightGBM has categorical splits")
    if (flags & _ZERO_IS_MISSING).any():
        raise UnsupportedModelError("LightGBM has zero_as_missing")
    check_supported_values("LightGBM's decision_type", np.unique(flags), "0 2 8 10")
    check_supported_values("LightGBM's tree key", set().union(*trees), _TREE_KEYS)
    n_splits = concatenate("num_leaves") - 1
    is_split = np.tile([True, False], len(trees)).repeat(
        np.column_stack((n_splits, n_splits + 1)).ravel()
    )

    def interleave(split_values: np.ndarray, leaf_values: Any = 0) -> np.ndarray:
        values = np.empty(len(is_split), split_values.dtype)
        values[is_split], values[~is_split] = split_values, leaf_values
        return values

    def get_children(key: str) -> np.ndarray:
        child = concatenate(key)  # A leaf is encoded as ~leaf_index.
        return interleave(
            np.where(child < 0, n_splits.repeat(n_splits) + ~child, child), -1
        )

    thresholds = concatenate("threshold", float)
    # A split without the `_NAN_IS_MISSING` flag treats NaN as 0.
    goes_right = np.where(
        flags & _NAN_IS_MISSING, ~flags & _MISSING_LEFT, thresholds < 0
    )
    zero_bounds = np.where(
        thresholds < 0, np.nextafter(-_ZERO_THRESHOLD, -1), _ZERO_THRESHOLD
    )
    thresholds = np.where(abs(thresholds) <= _ZERO_THRESHOLD, zero_bounds, thresholds)
    values = interleave(thresholds, concatenate("leaf_value", float))
    structure = TreeStructure(
        2 * n_splits + 1,
        get_children("left_child"),
        get_children("right_child"),
        interleave(concatenate("split_feature")),
    )
    return TreeNodeArrays(structure, values, interleave(goes_right), values)
