"""Recognizing and importing the three meta-estimators, ovx's or scikit-learn's."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ovx._api.conversion import OVX_CLASSES, convert_to_ovx
from ovx._estimators import (
    BaseReductionClassifier,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from ovx._estimators.predictor_cache import import_meta_estimator
from ovx._importers.registry import register_classifier
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.outputs import METHODS, ClassifierOutputs
from ovx._utils.estimator_inspection import get_library_class, get_sklearn_class

_CLASSES = OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier


def has_ovx_methods(model: object) -> bool:
    """Whether `model` is an ovx classifier that overrides no prediction method."""
    return get_library_class(model, _CLASSES, METHODS) is not None


def to_ovx_classifier(model: Any) -> BaseReductionClassifier | None:
    """Return an equivalent ovx classifier, which may share state with `model`."""
    if has_ovx_methods(model):
        return model
    if get_sklearn_class(model) in OVX_CLASSES and hasattr(model, "predict"):
        check_is_fitted(model, "estimators_")
        return convert_to_ovx(model, should_copy=False)
    return None


@register_classifier(*_CLASSES, *(cls.__name__ for cls in _CLASSES))
def import_reduction(model: Any, features: Node) -> ClassifierOutputs:
    if (classifier := to_ovx_classifier(model)) is None:
        raise UnsupportedModelError(
            f"{type(model).__name__} has custom prediction methods"
        )
    return import_meta_estimator(classifier, features)
