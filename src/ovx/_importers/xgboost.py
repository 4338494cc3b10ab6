"""XGBoost's classifier, imported from its JSON model format."""

import json
from itertools import chain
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
    convert_float32_thresholds,
)
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.tree_ensemble import TreeInputPolicy

_LEARNER_KEYS = """
    attributes feature_names feature_types gradient_booster learner_model_param
    objective base_score boost_from_average num_class num_feature num_target
"""
_MODEL_KEYS = "cats gbtree_model_param iteration_indptr tree_info trees"
_TREE_KEYS = """
    left_children right_children split_indices split_conditions default_left split_type
    categories categories_nodes categories_segments categories_sizes base_weights id
    loss_changes parents sum_hessian tree_param
"""


@register_classifier("xgboost.XGBClassifier")
def import_xgboost(estimator: Any, features: Node) -> ImportedClassifier:
    check_exact_features(features)
    learner = _load_learner(estimator)
    parameters = learner["learner_model_param"]
    model = learner["gradient_booster"]["model"]
    n_features = int(parameters["num_feature"])
    n_outputs = max(1, int(parameters["num_class"]))
    # XGBoost stores the trees after `best_iteration`, but does not predict with them.
    best_round = learner["attributes"].get("best_iteration")
    n_trees = model["iteration_indptr"][
        -1 if best_round is None else int(best_round) + 1
    ]
    if n_outputs == 2 or not n_trees:
        raise UnsupportedModelError(
            "XGBoost has no trees, or a softmax over two classes"
        )
    base_scores = np.float32(json.loads(parameters["base_score"]))
    if n_outputs == 1:  # XGBoost computes the logit of `base_score` in float32.
        with np.errstate(all="ignore"):
            odds = np.float32(1) / base_scores.clip(1e-6, 1 - 1e-6) - np.float32(1)
        base_scores = -np.log(odds, dtype=float).astype(np.float32)
    missing = np.nan if estimator.missing is None else float(estimator.missing)
    policy = TreeInputPolicy(
        missing_value=None if np.isnan(missing) else missing, is_absent_missing=True
    )
    output_trees: list[list[Any]] = [[] for _ in range(n_outputs)]
    for tree, output in zip(model["trees"][:n_trees], model["tree_info"], strict=False):
        output_trees[output].append(tree)
    intercepts = np.full(n_outputs, base_scores).tolist()
    operators = [
        _get_node_arrays(trees).build_operator(
            n_features, policy, intercept, 1, "float32"
        )
        for trees, intercept in zip(output_trees, intercepts, strict=True)
    ]
    has_decision_values = hasattr(estimator, "decision_function")
    return build_booster(operators, features, has_decision_values=has_decision_values)


def count_xgboost_targets(estimator: Any) -> int:
    """Return the number of labels of a multilabel XGBoost model, and otherwise 1."""
    if not hasattr(type(estimator), "get_booster"):
        return 1
    config = json.loads(estimator.get_booster().save_config())
    return int(config["learner"]["learner_model_param"]["num_target"])


def _load_learner(estimator: Any) -> dict[str, Any]:
    if callable(estimator.objective):
        raise UnsupportedModelError("XGBoost has a custom objective")
    learner = json.loads(estimator.get_booster().save_raw("json"))["learner"]
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    check_supported_values("XGBoost's key", [*learner, *parameters], _LEARNER_KEYS)
    check_supported_values("XGBoost's booster", [booster["name"]], "gbtree")
    if "weight_drop" in {*booster, *booster["model"]}:
        raise UnsupportedModelError("XGBoost has dropped trees (dart)")
    check_supported_values("XGBoost's key", booster, "model name")
    check_supported_values("XGBoost's key", booster["model"], _MODEL_KEYS)
    objectives = estimator.objective or "binary:logistic", learner["objective"]["name"]
    check_supported_values(
        "the objective", objectives, "binary:logistic multi:softprob"
    )
    if "c" in learner["feature_types"]:
        raise UnsupportedModelError("XGBoost has categorical features")
    if int(parameters["num_target"]) > 1:
        raise UnsupportedModelError("XGBoost has num_target > 1")
    return learner


def _get_node_arrays(trees: list[dict[str, Any]]) -> TreeNodeArrays:
    def concatenate(key: str, dtype: type = np.int64) -> np.ndarray:
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype)

    check_supported_values("XGBoost's tree key", set().union(*trees), _TREE_KEYS)
    if concatenate("split_type").any():
        raise UnsupportedModelError("XGBoost has categorical splits")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise UnsupportedModelError("XGBoost has vector-valued leaves (multi_strategy)")
    values = concatenate("split_conditions", np.float32)  # thresholds and leaf values
    return TreeNodeArrays(
        TreeStructure(
            np.array([len(tree["left_children"]) for tree in trees]),
            *map(concatenate, ("left_children", "right_children", "split_indices")),
        ),
        # A value that equals the threshold goes right.
        convert_float32_thresholds(np.nextafter(values, np.float32(-np.inf))),
        concatenate("default_left") == 0,
        values,
    )
