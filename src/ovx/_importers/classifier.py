"""Importing a top-level classifier, as a compiled graph or a Python fallback."""

from typing import Any

import numpy as np

from ovx._importers.linear import get_multilabel_binarizer
from ovx._importers.registry import get_feature_names, import_classifier
from ovx._importers.verification import verify_classifier
from ovx._importers.xgboost import count_xgboost_targets
from ovx._ir.graph import Graph
from ovx._ir.operators.input import create_input
from ovx._ir.outputs import (
    METHODS,
    ClassifierOutputs,
    build_python_outputs,
    to_classifier,
)
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.passes import optimize_imported
from ovx._utils.estimator_inspection import (
    format_estimator,
    get_final_estimator,
    get_first_estimator,
    normalizes_feature_names,
)


def get_methods(classifier: object) -> tuple[str, ...]:
    return tuple(method for method in METHODS if hasattr(classifier, method))


def compile_classifier(classifier: Any) -> CompiledModel:
    """Import and verify `classifier`, or raise UnsupportedModelError."""
    imported = to_classifier(import_classifier(classifier, create_input()))
    if hasattr(classifier, "predict_proba") and not imported.predict_proba:
        imported.get_ranking(uses_probabilities=True)  # Raises UnsupportedModelError.
    graph = Graph.create(
        ClassifierOutputs(*optimize_imported(imported)),
        estimator_name=type(get_first_estimator(classifier)).__name__,
        feature_names=get_feature_names(classifier),
        normalizes_feature_names=normalizes_feature_names(classifier),
    )
    final_estimator = get_final_estimator(classifier)
    model = CompiledModel(
        graph,
        final_estimator.classes_,
        getattr(final_estimator, "label_names_", None),
        get_methods(classifier),
        getattr(final_estimator, "n_jobs", None),
        format_estimator(final_estimator),
    )
    verify_classifier(classifier, imported, model)
    return model


def build_fallback_model(classifier: Any, reason: str | None = None) -> CompiledModel:
    """Return the model that delegates each request to the methods of `classifier`."""
    name, classes = type(classifier).__name__, classifier.classes_
    if isinstance(classes, list):
        is_multilabel = max(map(len, classes)) <= 2
    elif (n_targets := count_xgboost_targets(classifier)) > 1:
        # Multilabel XGBoost has `classes_ == [0, 1]`, regardless of n_targets.
        is_multilabel, classes = True, np.arange(n_targets)
    else:
        is_multilabel = bool(
            getattr(classifier, "multilabel_", False)
            or get_multilabel_binarizer(classifier)
        )
    schema: dict[str, Any] = {"validates_python_input": False}
    if normalizes_feature_names(classifier):  # LightGBM matches columns by position
        schema = {
            "n_features": classifier.n_features_in_,
            "feature_names": get_feature_names(classifier),
            "normalizes_feature_names": True,
        }
    outputs = build_python_outputs(
        classifier, create_input(), len(classes), is_multilabel
    )
    return CompiledModel(
        Graph.create(outputs, estimator_name=name, **schema),
        classes,
        getattr(classifier, "label_names_", None),
        get_methods(classifier),
        estimator_repr=format_estimator(classifier),
        fallback_reason=reason or f"{name} has custom prediction methods",
    )
