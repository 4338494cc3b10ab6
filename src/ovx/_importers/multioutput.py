"""`MultiOutputClassifier`, which has one classifier for each output."""

from contextlib import suppress
from typing import Any

from ovx._importers.pipeline import import_siblings
from ovx._importers.registry import register_classifier
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.outputs import (
    ClassifierOutputs,
    build_binary_multioutput_outputs,
    build_multioutput_outputs,
    to_classifier,
)
from ovx._ir.scores import Scores


@register_classifier("MultiOutputClassifier")
def import_multioutput(estimator: Any, features: Node) -> ClassifierOutputs:
    classes: list[Any] = [
        getattr(model, "classes_", ()) for model in estimator.estimators_
    ]
    if not all(map(len, classes)):
        raise UnsupportedModelError("an output's estimator has no classes")
    models = import_siblings(estimator.estimators_, features)
    # A single-class output is treated as a constant binary model.
    binary_models = [
        model if isinstance(model, Scores) else 1 if labels[0] == 1 else -1
        for model, labels in zip(models, classes, strict=True)
        if isinstance(model, Scores) or len(labels) == 1
    ]
    if len(binary_models) == len(models):
        with suppress(UnsupportedModelError):  # The activations may differ.
            return build_binary_multioutput_outputs(Scores.stack(binary_models))
    classifiers = list(map(to_classifier, models))
    if any(classifier.is_multilabel for classifier in classifiers):
        raise UnsupportedModelError("an output's estimator is multilabel")
    return build_multioutput_outputs(classifiers)
