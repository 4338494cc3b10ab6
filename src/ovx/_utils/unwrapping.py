"""Finding the classifier inside pipelines, fitted searches and frozen estimators."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ovx._utils.estimator_inspection import get_sklearn_class, is_defined_in
from ovx._utils.sklearn_compat import BaseSearchCV
from ovx._utils.traversal import get_output_children, iter_nested


def unwrap_estimator(
    model: Any, should_descend: Callable[[Any], bool] = lambda _: True
) -> tuple[list[Any], Any]:
    """Return the transformers that X passes through, and the estimator after them.

    A container that `should_descend` rejects is returned as the estimator.
    """
    *containers, estimator = iter_nested(
        model,
        get_output_children,
        lambda node: get_output_children(node) and should_descend(node),
    )
    if isinstance(estimator, BaseSearchCV) and should_descend(estimator):
        check_is_fitted(estimator, "best_estimator_")
    pipelines = (node for node in containers if isinstance(node, Pipeline))
    steps = (step for pipeline in pipelines for _, step in pipeline.steps[:-1])
    # imbalanced-learn samplers have no `transform` and run only during `fit`.
    return [step for step in steps if hasattr(step, "transform")], estimator


def is_transparent_container(container: Any) -> bool:
    """Whether `container` is an unmodified scikit-learn or imblearn class."""
    return bool(get_sklearn_class(container)) or is_defined_in(container, ["imblearn"])
