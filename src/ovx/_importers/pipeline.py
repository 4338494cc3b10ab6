"""Estimators that delegate to another: pipelines, searches and frozen estimators."""

from collections.abc import Sequence
from typing import Any

from ovx._importers.registry import (
    ImportedClassifier,
    has_importer,
    import_classifier,
    import_transformers,
    register_classifier,
)
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._utils.constant_model import ConstantModel
from ovx._utils.estimator_equality import are_structurally_equal
from ovx._utils.estimator_inspection import flatten_steps, get_sklearn_class_name
from ovx._utils.sklearn_compat import BaseSearchCV
from ovx._utils.traversal import get_active_steps


@register_classifier(BaseSearchCV.__name__)
def import_search(search: Any, features: Node) -> ImportedClassifier:
    if not hasattr(search, "best_estimator_"):
        raise UnsupportedModelError("the search has no best_estimator_")
    return import_classifier(search.best_estimator_, features)


@register_classifier("FrozenEstimator")
def import_frozen(frozen: Any, features: Node) -> ImportedClassifier:
    return import_classifier(frozen.estimator, features)


@register_classifier("Pipeline")
def import_pipeline(pipeline: Any, features: Node) -> ImportedClassifier:
    steps = flatten_steps(get_active_steps(pipeline.steps[:-1]))
    return import_classifier(
        pipeline.steps[-1][1], import_transformers(steps, features)
    )


def import_siblings(estimators: Sequence[Any], features: Node) -> list[Any]:
    """Import each estimator. Shared leading steps are imported once.

    A `ConstantModel` is imported as its sign.
    """
    steps, remainders = split_shared_steps(estimators)
    if all(map(has_importer, steps := flatten_steps(steps))):
        estimators, features = remainders, import_transformers(steps, features)
    return [
        estimator.sign
        if isinstance(estimator, ConstantModel)
        else import_classifier(estimator, features)
        for estimator in estimators
    ]


def split_shared_steps(estimators: Sequence[Any]) -> tuple[list[Any], Sequence[Any]]:
    """Return the common prefix of the pipelines' steps, and each one's suffix."""
    pipelines = []
    for estimator in estimators:
        if get_sklearn_class_name(estimator) == "Pipeline":
            pipelines.append(estimator)
        elif not isinstance(estimator, ConstantModel):
            return [], estimators
    n_shared, max_shared = 0, min(map(len, pipelines)) - 1 if pipelines[1:] else 0
    while n_shared < max_shared and are_structurally_equal(
        [pipeline.steps[n_shared][1] for pipeline in pipelines]
    ):
        n_shared += 1
    if not (steps := n_shared and get_active_steps(pipelines[0].steps[:n_shared])):
        return [], estimators

    def get_remainder(estimator: Any) -> Any:
        if isinstance(estimator, ConstantModel):
            return estimator
        is_final = len(estimator) == n_shared + 1
        return estimator[-1] if is_final else estimator[n_shared:]

    return steps, list(map(get_remainder, estimators))
