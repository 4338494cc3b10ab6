"""Compiling a fitted model into an immutable `Predictor`."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from ovx._api.conversion import replace_with_ovx_vectorizers
from ovx._api.meta_estimators import to_ovx_classifier
from ovx._estimators import BaseReductionClassifier
from ovx._estimators.estimator_store import should_compile
from ovx._estimators.predictor_cache import get_compiled_model, summarize_estimators
from ovx._importers.classifier import build_fallback_model, compile_classifier
from ovx._importers.pipeline import split_shared_steps
from ovx._importers.registry import has_importer
from ovx._importers.sklearn_trees import validate_trees
from ovx._importers.text import import_batch_transforms
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.operators.input import PythonTransform
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.predictor import Predictor, create_predictor, get_predictor_model
from ovx._utils.constant_model import INPUT_FEATURE_ATTRIBUTES
from ovx._utils.estimator_inspection import (
    flatten_steps,
    get_registry_key,
    get_sklearn_class_name,
)
from ovx._utils.traversal import copy_model, get_active_steps
from ovx._utils.unwrapping import is_transparent_container, unwrap_estimator


def compile(model: Any) -> Predictor:
    """Return an immutable snapshot of a fitted classifier, for serving and batch jobs.

    Parameters
    ----------
    model : estimator
        A fitted classifier, also inside a `Pipeline`, a fitted search or a
        `FrozenEstimator`. ovx compiles the three meta-estimators, `SVC`, linear models,
        naive Bayes, trees, `MLPClassifier`, `MultiOutputClassifier`, `ClassifierChain`,
        calibration, scalers, `PCA` and vectorizers. Any other step runs in Python, on a
        private copy, and `describe` lists it in `python_steps`.

    Returns
    -------
    Predictor
        A snapshot of `model`, unaffected by later changes and refits.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import ovx
    >>> X, y = [[0, 9], [9, 0], [9, 9]], ["a", "b", "c"]
    >>> model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    >>> ovx.compile(model).predict([[8, 1]]).tolist()
    ['b']
    """
    if isinstance(model, Predictor):
        return model
    steps, classifier = unwrap_estimator(model, is_transparent_container)
    _check_steps_fitted(steps)
    steps, compiled_model = _compile_with_final_steps(flatten_steps(steps), classifier)
    transforms = [
        PythonTransform(replace_with_ovx_vectorizers(step.transformer))
        if isinstance(step, PythonTransform)
        else step
        for step in import_batch_transforms(steps)
    ]
    methods = tuple(name for name in compiled_model.methods if hasattr(model, name))
    compiled_model = compiled_model.prepend_transforms(transforms)
    return create_predictor(copy_model(replace(compiled_model, methods=methods)))


def build_compiled_model(classifier: Any, X: Any = None) -> CompiledModel:
    """Return the model that is fastest for one call on `X`, by default a large batch.

    The result may share state with `classifier`.
    """
    if isinstance(classifier, Predictor):
        return get_predictor_model(classifier)
    validate_trees([classifier])
    if ovx_classifier := to_ovx_classifier(classifier):
        return _add_summary(get_compiled_model(ovx_classifier, X), ovx_classifier)
    classifier = _validate_classifier(classifier)
    # An SVM ranks by vote counts, which its Python methods do not return.
    if not (
        should_compile(X) or get_sklearn_class_name(classifier) in ("SVC", "NuSVC")
    ):
        return build_fallback_model(classifier)
    try:
        return compile_classifier(classifier)
    except UnsupportedModelError as error:
        reason = str(error) if get_registry_key(classifier) else None
    return _compile_after_shared_steps(classifier) or build_fallback_model(
        classifier, reason
    )


def _check_steps_fitted(steps: list[Any]) -> None:
    """Check only scikit-learn's transformers, since custom ones may be stateless."""
    for step in flatten_steps(steps):
        if (name := get_sklearn_class_name(step)) == "FeatureUnion":
            _check_steps_fitted(get_active_steps(step.transformer_list))
        elif name == "FrozenEstimator":
            _check_steps_fitted([step.estimator])
        # HashingVectorizer, or a vectorizer with a fixed `vocabulary`, needs no fit.
        elif (
            name not in (None, "HashingVectorizer")
            and getattr(step, "vocabulary", None) is None
        ):
            check_is_fitted(step)


def _validate_classifier(model: Any) -> Any:
    """Return a fitted classifier that has `classes_`, or raise."""
    if hasattr(model, "fit") and hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)
    if isinstance(model, MultiOutputClassifier) and not hasattr(model, "classes_"):
        model = copy.copy(model)  # `partial_fit` does not set `classes_`
        model.classes_ = [output.classes_ for output in model.estimators_]
    classes = getattr(model, "classes_", None)
    arrays = classes if isinstance(classes, list) and classes else [classes]
    if not (
        hasattr(model, "predict") and all(isinstance(a, np.ndarray) for a in arrays)
    ):
        raise TypeError(
            "Expected a fitted classifier, with `predict` and an array of `classes_` "
            f"(or one for each output), but got {type(model).__name__}."
        )
    return model


def _compile_with_final_steps(
    steps: list[Any], classifier: Any
) -> tuple[list[Any], CompiledModel]:
    """Compile the longest possible suffix of `steps`. Also return the prefix."""
    min_start = len(steps)
    while min_start and has_importer(steps[min_start - 1]):
        min_start -= 1
    if steps[min_start:] and not isinstance(classifier, Predictor):
        ovx_model = to_ovx_classifier(classifier := _validate_classifier(classifier))
        for start in range(min_start, len(steps)):
            with suppress(UnsupportedModelError):
                model = compile_classifier(
                    make_pipeline(*steps[start:], ovx_model or classifier)
                )
                model = _add_summary(model, ovx_model) if ovx_model else model
                return steps[:start], model
    return steps, build_compiled_model(classifier)


def _compile_after_shared_steps(classifier: Any) -> CompiledModel | None:
    """Compile a `MultiOutputClassifier` of pipelines whose first steps are equal."""
    if get_sklearn_class_name(classifier) != "MultiOutputClassifier":
        return None
    steps, remainders = split_shared_steps(classifier.estimators_)
    if not steps:
        return None
    remainder = copy.copy(classifier)
    remainder.estimators_ = remainders
    for name in INPUT_FEATURE_ATTRIBUTES:
        vars(remainder).pop(name, None)
    model = build_compiled_model(remainder).prepend_transforms(
        import_batch_transforms(steps)
    )
    return replace(model, has_shared_steps=True)


def _add_summary(
    model: CompiledModel, classifier: BaseReductionClassifier
) -> CompiledModel:
    text, n_estimators, _ = summarize_estimators(classifier)
    return replace(model, estimator_repr=text, n_estimators=n_estimators)
