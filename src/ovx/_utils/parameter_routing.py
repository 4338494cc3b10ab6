"""Routing a fit parameter to the learner: the innermost nested estimator."""

from collections.abc import Iterator
from typing import Any

from sklearn import get_config
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ovx._utils.estimator_inspection import BOOSTER_PACKAGES, is_defined_in
from ovx._utils.sklearn_compat import get_metadata_request
from ovx._utils.traversal import get_training_children, iter_nested

_GENERAL_INPUT_ESTIMATORS = Pipeline, ColumnTransformer, FunctionTransformer


def iter_wrapped_estimators(estimator: Any) -> Iterator[Any]:
    """Yield `estimator`, then each estimator that it wraps, down to the learner."""
    return iter_nested(estimator, get_training_children)


def requires_numeric_input(estimator: Any) -> bool:
    """Whether `estimator`, and each one that it wraps, accepts only numeric arrays."""
    return all(
        is_defined_in(layer, ("sklearn", *BOOSTER_PACKAGES))
        and not isinstance(layer, _GENERAL_INPUT_ESTIMATORS)
        and not type(layer).__module__.startswith(
            ("sklearn.feature_extraction", "sklearn.dummy")
        )
        and not callable(getattr(layer, "kernel", None))
        and not hasattr(layer, "estimators")  # ensemble members may accept any input
        for layer in iter_wrapped_estimators(estimator)
    )


def get_routed_parameter_name(estimator: Any, method: str, name: str) -> str | None:
    """Return the keyword of `method` that `estimator` routes to the learner's `name`.

    Return None if metadata routing is on and a wrapped learner does not request it.
    """
    if not get_config()["enable_metadata_routing"]:
        prefix = ""
        while isinstance(estimator, Pipeline):
            step, estimator = estimator.steps[-1]
            prefix += f"{step}__"
        return prefix + name
    *meta_estimators, learner = iter_wrapped_estimators(estimator)
    if not meta_estimators or any(
        has_fit_parameter(wrapper, name) for wrapper in meta_estimators
    ):
        return name
    if (routing := get_metadata_request(learner)) is None:
        return name
    request = getattr(routing, method).requests.get(name)
    return name if request is True else request or None


def get_zero_weight_targets(estimator: Any) -> list[int]:
    """Return the binary targets that have weight 0 in the learner's `class_weight`."""
    for layer in iter_wrapped_estimators(estimator):
        if isinstance(weights := getattr(layer, "class_weight", None), dict):
            return [target for target, weight in weights.items() if weight == 0]
        if hasattr(layer, "refit"):  # A search may override `class_weight`.
            break
    return []


def is_pairwise(estimator: Any) -> bool:
    """Whether X is a precomputed kernel, with a column for each training row."""
    has_tags = hasattr(estimator, "__sklearn_tags__")
    return has_tags and get_tags(estimator).input_tags.pairwise
