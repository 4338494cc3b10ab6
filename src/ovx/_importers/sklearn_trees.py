"""scikit-learn's decision trees, forests and (histogram) gradient boosting."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ovx._core import is_topologically_sorted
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
from ovx._ir.operators.scaling import RequireDense
from ovx._ir.operators.tree_ensemble import TreeInputPolicy
from ovx._ir.outputs import build_argmax_outputs
from ovx._ir.scores import PROBABILITY
from ovx._utils.estimator_inspection import (
    get_registry_key,
    get_sklearn_class,
    get_sklearn_class_name,
)
from ovx._utils.traversal import get_subestimators, iter_nested
from ovx._utils.warning_filters import suppress_warnings

_FORESTS = """DecisionTreeClassifier ExtraTreeClassifier RandomForestClassifier
    ExtraTreesClassifier""".split()
_TREE_MODELS = frozenset(
    """GradientBoostingClassifier HistGradientBoostingClassifier xgboost.XGBClassifier
    lightgbm.LGBMClassifier""".split()
).union(_FORESTS)
_CONTAINER_ATTRIBUTES = (
    "best_estimator_ calibrated_classifiers_ estimator estimators_ steps".split()
)
# Parameters that affect only `fit`, or that the importers validate.
_PARAMETERS = """
    bootstrap categorical_features ccp_alpha class_weight criterion early_stopping init
    interaction_cst l2_regularization learning_rate loss max_bins max_depth
    max_features max_iter max_leaf_nodes max_samples min_impurity_decrease
    min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst
    n_estimators n_iter_no_change n_jobs oob_score random_state scoring splitter
    subsample tol validation_fraction verbose warm_start
"""
_NODE_FIELDS = """
    left_child right_child feature threshold missing_go_to_left impurity n_node_samples
    weighted_n_node_samples left_cat_bitset split_kind
"""
_HISTOGRAM_NODE_FIELDS = """
    left right is_leaf feature_idx num_threshold missing_go_to_left value count gain
    depth bin_threshold is_categorical bitset_idx
"""


@register_classifier(*_FORESTS)
def import_forest(estimator: Any, features: Node) -> ImportedClassifier:
    _check_supported(estimator, features)
    trees = [estimator] if hasattr(estimator, "tree_") else list(estimator.estimators_)
    if not trees or not all(
        hasattr(t, "tree_") and get_sklearn_class(t) for t in trees
    ):
        raise UnsupportedModelError("a tree of the forest is not scikit-learn's")
    n_classes = len(estimator.classes_)
    if estimator.n_outputs_ > 1 or n_classes > 2:
        raise UnsupportedModelError(
            f"{type(estimator).__name__} has more than two classes"
        )
    if any(tree.tree_.max_n_classes != n_classes for tree in trees):
        raise UnsupportedModelError("the trees of the forest differ in n_classes")
    policy = TreeInputPolicy(
        allows_nan=bool(get_tags(trees[0]).input_tags.allow_nan),
        allows_sparse_nan=False,
        allows_infinity=False,
    )
    nodes = _get_node_arrays(trees, n_classes - 1)
    forest = nodes.build_operator(estimator.n_features_in_, policy, divisor=len(trees))
    scores = PROBABILITY.apply(forest(features))
    return scores if n_classes == 2 else build_argmax_outputs(scores)


@register_classifier("GradientBoostingClassifier")
def import_gradient_boosting(estimator: Any, features: Node) -> ImportedClassifier:
    _check_supported(estimator, features)
    init, n_features = estimator.init_, estimator.n_features_in_
    is_prior = (
        get_sklearn_class_name(init) == "DummyClassifier" and init.strategy == "prior"
    )
    if not (is_prior or init == "zero"):
        raise UnsupportedModelError("the booster has a custom `init` estimator")
    with suppress_warnings():  # The input row has no feature names.
        intercepts = estimator._raw_predict_init(np.zeros((1, n_features)))[0]
    policy = TreeInputPolicy(
        allows_nan=False, allows_sparse_nan=False, allows_infinity=False
    )
    operators = [
        _get_node_arrays(trees, 0, estimator.learning_rate).build_operator(
            n_features, policy, intercept
        )
        for trees, intercept in zip(estimator.estimators_.T, intercepts, strict=True)
    ]
    return build_booster(
        operators, features, is_threshold_inclusive=len(operators) == 1
    )


@register_classifier("HistGradientBoostingClassifier")
def import_histogram_boosting(estimator: Any, features: Node) -> ImportedClassifier:
    _check_supported(estimator, features)
    class_trees = zip(*estimator._predictors, strict=True)
    operators = [
        _get_histogram_node_arrays(trees).build_operator(
            estimator.n_features_in_, TreeInputPolicy(), intercept
        )
        for trees, intercept in zip(
            class_trees, estimator._baseline_prediction[0], strict=True
        )
    ]
    return build_booster(operators, RequireDense()(features))


def iter_tree_models(estimators: Iterable[Any]) -> Iterator[Any]:
    """Yield each fitted tree model in `estimators`, recursively."""

    def get_children(node: Any) -> Sequence[Any] | None:
        if isinstance(node, list):
            return node
        if not hasattr(node, "__dict__") or get_registry_key(node) in _TREE_MODELS:
            return None
        return get_subestimators(node, _CONTAINER_ATTRIBUTES)

    for node in iter_nested(list(estimators), get_children):
        is_fitted = getattr(node, "__dict__", {}).keys() & {
            "n_features_in_",
            "_Booster",
        }
        if is_fitted and get_registry_key(node) in _TREE_MODELS:
            yield node


def has_trees(estimators: Iterable[Any]) -> bool:
    return next(iter_tree_models(estimators), None) is not None


def validate_trees(estimators: Iterable[Any]) -> None:
    """Raise ValueError for an invalid tree, on which its model would hang or crash."""
    for model in iter_tree_models(estimators):
        n_features = getattr(model, "n_features_in_", 0)
        if hasattr(model, "_predictors"):
            predictors = [tree for trees in model._predictors for tree in trees]
            _get_histogram_structure(predictors).sort_nodes(n_features)
            continue
        members = getattr(model, "estimators_", [model])
        members = members.ravel() if isinstance(members, np.ndarray) else members
        # XGBoost and LightGBM trees are immutable, so they need no validation.
        if trees := [member.tree_ for member in members if hasattr(member, "tree_")]:
            tables = [tree.__getstate__()["nodes"] for tree in trees]
            if not is_topologically_sorted(tables, n_features):
                _get_structure(trees).sort_nodes(n_features)


@cache
def _get_parameter_names(cls: Any) -> list[str]:
    return cls._get_param_names()


def _check_supported(estimator: Any, features: Node) -> None:
    check_exact_features(features)
    name = type(estimator).__name__
    if not hasattr(estimator, "n_features_in_"):
        raise UnsupportedModelError(f"{name} is not fitted")
    parameters = _get_parameter_names(get_sklearn_class(estimator))
    check_supported_values(f"{name}'s parameter", parameters, _PARAMETERS)
    loss = getattr(estimator, "loss", "log_loss")
    check_supported_values(f"{name}'s loss", [loss], "log_loss")
    if getattr(estimator, "is_categorical_", None) is not None:
        raise UnsupportedModelError(f"{name} has categorical features")


def _get_structure(trees: Sequence[Any]) -> TreeStructure:
    """Return the structure of scikit-learn's `Tree` objects."""
    left_children = [tree.children_left for tree in trees]
    return TreeStructure(
        np.array(list(map(len, left_children))),
        np.concatenate(left_children),
        np.concatenate([tree.children_right for tree in trees]),
        np.concatenate([tree.feature for tree in trees]),
    )


def _get_node_arrays(
    estimators: Sequence[Any], column: int, factor: float = 1
) -> TreeNodeArrays:
    """Return the nodes of `estimators`, with values `factor * value[:, 0, column]`."""
    trees = [estimator.tree_ for estimator in estimators]
    fields = trees[0].__getstate__()["nodes"].dtype.names
    check_supported_values("a tree's field", fields, _NODE_FIELDS)
    return TreeNodeArrays(
        _get_structure(trees),
        convert_float32_thresholds(np.concatenate([tree.threshold for tree in trees])),
        np.concatenate([tree.missing_go_to_left for tree in trees]) == 0,
        np.concatenate([tree.value[:, 0, column] for tree in trees]) * factor,
    )


def _concatenate_fields(predictors: Sequence[Any], names: str) -> list[np.ndarray]:
    return [
        np.concatenate([p.nodes[name] for p in predictors]) for name in names.split()
    ]


def _get_histogram_structure(predictors: Sequence[Any]) -> TreeStructure:
    is_leaf, left, right, features = _concatenate_fields(
        predictors, "is_leaf left right feature_idx"
    )
    node_counts = np.array([len(predictor.nodes) for predictor in predictors])
    left = np.where(is_leaf, -1, left.astype(np.int64))
    return TreeStructure(node_counts, left, right, features)


def _get_histogram_node_arrays(predictors: Sequence[Any]) -> TreeNodeArrays:
    fields = predictors[0].nodes.dtype.names
    check_supported_values("a tree's field", fields, _HISTOGRAM_NODE_FIELDS)
    thresholds, missing_goes_left, values = _concatenate_fields(
        predictors, "num_threshold missing_go_to_left value"
    )
    structure = _get_histogram_structure(predictors)
    return TreeNodeArrays(structure, thresholds, missing_goes_left == 0, values)
