"""Exporting binary models so that scikit-learn's meta-estimators predict as ovx's."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer
from sklearn.utils import get_tags

from ovx._estimators import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from ovx._importers.registry import import_classifier, require_binary
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.operators.input import create_input
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.scaling import Binarize
from ovx._utils.constant_model import CONSTANT_DECISION_VALUE, ConstantModel
from ovx._utils.estimator_inspection import get_final_estimator, get_sklearn_class_name
from ovx._utils.sklearn_compat import SklearnConstantPredictor
from ovx._utils.traversal import get_output_children

# Marks an exported constant model, so that `from_sklearn` can restore it.
CONSTANT_VALUE_ATTRIBUTE = "constant_value_"
_ZERO_WEIGHT_CLASSES = "classes whose rows all have weight 0"
_THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV


def make_export_error(model: Any, feature: str) -> ValueError:
    return ValueError(f"scikit-learn's {type(model).__name__} lacks {feature}.")


def _uses_argmax(classifier: Any) -> bool:
    if not isinstance(classifier, OneVsRestClassifier):
        return False
    return len(classifier.classes_) > 2 and not classifier.multilabel_


def _find_unsupported_feature(
    classifier: Any, models: Any, prototype: Any
) -> str | None:
    """Return a feature of `classifier` that scikit-learn's class cannot reproduce."""
    has_constants = any(isinstance(model, ConstantModel) for model in models)
    has_many_classes = len(classifier.classes_) > 2
    if isinstance(classifier, OutputCodeClassifier):
        zero_weight_classes = getattr(classifier, "weightless_", ())
        return _ZERO_WEIGHT_CLASSES if len(zero_weight_classes) else None
    if isinstance(classifier, OneVsOneClassifier):
        if classifier.multilabel_:
            return "one-vs-one for multilabel targets"
        if has_constants:
            return "pairs with no rows, or with rows of only one class"
        if is_regressor(prototype):
            return "votes of regressors"
        if has_many_classes and not hasattr(prototype, "decision_function"):
            return "unbiased tie-breaking for a base estimator with only probabilities"
        return None
    if classifier.threshold is not None:
        return (
            "`threshold`. Convert a copy with threshold=None, and compare its scores "
            "with the thresholds yourself"
        )
    if _uses_argmax(classifier):
        return _ZERO_WEIGHT_CLASSES if has_constants else None
    if isinstance(get_final_estimator(prototype), _THRESHOLD_CLASSIFIERS):
        return "binary models with a custom decision threshold"
    return None


def _make_constant_predictor(constant: ConstantModel, score: float) -> Any:
    """Return scikit-learn's constant predictor, whose methods all return `score`."""
    model = SklearnConstantPredictor()
    vars(model).update({k: v for k, v in vars(constant).items() if k.endswith("_")})
    model.y_ = np.array([score], np.int64)
    return model


def _make_intercept_only_classifier(constant: ConstantModel, prototype: Any) -> Any:
    """Return a classifier with the constant's decision value and its probability.

    The modified Huber loss maps that decision value to exactly 0 or 1.
    """
    is_numeric_input = not (
        isinstance(prototype, Pipeline) or get_tags(prototype).input_tags.allow_nan
    ) and hasattr(constant, "n_features_in_")
    n_features = constant.n_features_in_ if is_numeric_input else 2  # type: ignore[attr-defined]
    loss = "modified_huber" if hasattr(prototype, "predict_proba") else "hinge"
    model = SGDClassifier(loss=loss)
    model.classes_, model.n_features_in_ = np.arange(2), n_features
    model.coef_ = np.zeros((1, n_features), np.float32)  # avoids promotion to float64
    model.intercept_ = np.array([constant.sign * CONSTANT_DECISION_VALUE], np.float32)
    if not is_numeric_input:  # A constant's `predict_proba` maps any X to two columns.
        to_numeric = _make_constant_predictor(constant, 0).predict_proba
        model = make_pipeline(FunctionTransformer(to_numeric), model)
    elif hasattr(constant, "feature_names_in_"):
        model.feature_names_in_ = constant.feature_names_in_
    setattr(model, CONSTANT_VALUE_ATTRIBUTE, constant.value)
    return model


def _export_constant_model(
    constant: ConstantModel, classifier: Any, prototype: Any
) -> Any:
    if isinstance(classifier, OutputCodeClassifier):
        bit = 1 if constant.value else classifier.code_book_.min()
        return _make_constant_predictor(constant, bit)
    # scikit-learn applies the first model's default threshold to all labels.
    if hasattr(prototype, "decision_function"):
        return _make_intercept_only_classifier(constant, prototype)
    decision_value = constant.sign * CONSTANT_DECISION_VALUE
    score = decision_value if is_regressor(prototype) else constant.value or 0
    return _make_constant_predictor(constant, score)


def _is_naive_bayes(model: Any) -> bool:
    return (get_sklearn_class_name(get_final_estimator(model)) or "").endswith("NB")


def _convert_naive_bayes(model: Any) -> Any:
    """Return a model with the same probabilities, and log-odds as decision values.

    scikit-learn's one-vs-rest would rank by the probabilities, which saturate at 1.
    """
    if get_sklearn_class_name(model) == "Pipeline":
        name, final_step = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, _convert_naive_bayes(final_step))])
    if children := get_output_children(model):  # a FrozenEstimator or BaseSearchCV
        return _convert_naive_bayes(children[0])
    logistic = LogisticRegression()
    logistic.classes_, logistic.n_iter_ = model.classes_, np.zeros(1, np.int32)
    try:
        raw = require_binary(import_classifier(model, create_input()), model).get_raw()
    except UnsupportedModelError:  # GaussianNB, for example, has nonlinear log-odds.
        first_step = FunctionTransformer(model.predict_joint_log_proba)
        logistic.coef_, logistic.intercept_ = np.array([[-1.0, 1.0]]), np.zeros(1)
        logistic.n_features_in_ = 2
        return make_pipeline(first_step, logistic)
    linear, features, first_step = raw.operator, raw.inputs[0].operator, logistic
    assert isinstance(linear, Linear)
    logistic.coef_ = linear.weights.astype(linear.parameter_dtype)
    logistic.intercept_ = linear.intercepts.astype(linear.parameter_dtype)
    if isinstance(features, Binarize):
        first_step = Binarizer(threshold=features.threshold)
    logistic.n_features_in_ = first_step.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        first_step.feature_names_in_ = model.feature_names_in_
    return logistic if first_step is logistic else make_pipeline(first_step, logistic)


def export_estimators(classifier: Any) -> Any:
    """Return the binary models of `classifier`, using only scikit-learn's classes.

    The result shares state with `classifier`, so pass a copy.
    """
    models = classifier.estimators_
    prototype = classifier._get_prototype_estimator()
    if feature := _find_unsupported_feature(classifier, models, prototype):
        raise make_export_error(classifier, feature)
    if _uses_argmax(classifier):  # constant models were rejected above
        return [_convert_naive_bayes(m) if _is_naive_bayes(m) else m for m in models]
    return type(models)(
        _export_constant_model(model, classifier, prototype)
        if isinstance(model, ConstantModel)
        else model
        for model in models
    )
