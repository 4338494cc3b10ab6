"""Selecting the Python fallback's methods, to call each estimator only once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from ovx._importers.linear import LINEAR_CLASSES, get_binary_activation
from ovx._ir.node import Node
from ovx._ir.operators.python_call import PythonCall
from ovx._ir.scores import (
    IDENTITY,
    PROBABILITY,
    REGRESSION,
    SIGMOID,
    Activation,
    Scores,
)
from ovx._utils.constant_model import ConstantModel, get_first_nonconstant
from ovx._utils.estimator_inspection import get_final_estimator, get_registry_key
from ovx._utils.estimator_side_effects import can_mutate_input, resets_warning_filters

# The classifiers whose `predict` is known to be a threshold on this response.
_THRESHOLDED_RESPONSES: dict[str | None, str] = {
    name: response
    for response, names in {
        "decision_value": f"""{" ".join(LINEAR_CLASSES)} HistGradientBoostingClassifier
            AdaBoostClassifier QuadraticDiscriminantAnalysis""",
        "inclusive_decision_value": "SVC NuSVC GradientBoostingClassifier",
        "probability": """DecisionTreeClassifier ExtraTreeClassifier
            RandomForestClassifier ExtraTreesClassifier BaggingClassifier
            KNeighborsClassifier MLPClassifier CalibratedClassifierCV
            GaussianProcessClassifier VotingClassifier LabelPropagation LabelSpreading
            xgboost.XGBClassifier lightgbm.LGBMClassifier""",
        "log_odds": "GaussianNB MultinomialNB ComplementNB BernoulliNB CategoricalNB",
    }.items()
    for name in names.split()
}
_LOGISTIC_CLASSES = """GradientBoostingClassifier HistGradientBoostingClassifier
    QuadraticDiscriminantAnalysis""".split()
_LOG_ODDS = SIGMOID._replace(has_decision_values=False)


class _FallbackSpec(NamedTuple):
    response_method: str  # method that returns the raw score
    activation: Activation  # the identity, if the probabilities are absent or unknown
    predicts_by_threshold: bool  # `predict` thresholds the raw score.


def import_as_python_call(
    estimators: Sequence[Any],
    features: Node,
    kernel_columns: Sequence[Any] | None = None,
    trusts_activations: bool = True,
) -> Scores:
    """Return the scores of binary `estimators`, computed by their own methods."""
    decisions = _create_call(estimators, "centered_prediction", kernel_columns)
    signs = decisions.constant_signs
    specs = {i: _get_spec(e) for i, e in enumerate(estimators) if i not in signs}
    if not specs:
        return SIGMOID.apply(decisions(features), constant_signs=signs)
    first_spec = next(iter(specs.values()))
    all_specs = [specs.get(index, first_spec) for index in range(len(estimators))]
    activation = first_spec.activation
    if any(spec.activation != activation for spec in all_specs):
        thresholds = [spec.activation.decision_threshold for spec in all_specs]
        activation = Activation(decision_threshold=np.array(thresholds))
    call = replace(
        decisions,
        response_methods=tuple(spec.response_method for spec in all_specs),
        decision_threshold=activation.decision_threshold,
    )
    scores = activation.apply(call(features), constant_signs=signs)
    if not all(spec.predicts_by_threshold for spec in all_specs):
        scores = replace(scores, python_decisions=decisions(features))
    if scores.probabilities and (
        trusts_activations or first_spec.response_method == "probability"
    ):
        return scores
    return add_python_probabilities(scores, estimators, features, kernel_columns)


def add_python_probabilities(
    scores: Scores,
    estimators: Sequence[Any],
    features: Node,
    kernel_columns: Sequence[Any] | None = None,
) -> Scores:
    """Return `scores` with the `predict_proba` of `estimators`, if it is defined."""
    if not hasattr(get_first_nonconstant(estimators), "predict_proba"):
        return scores
    call = _create_call(estimators, "probability", kernel_columns)
    return scores.with_python_probabilities(call, features)


def _create_call(
    estimators: Sequence[Any],
    response_method: str,
    kernel_columns: Sequence[Any] | None,
) -> PythonCall:
    prototypes = {type(estimator): estimator for estimator in estimators}.values()
    return PythonCall(
        estimators,
        (response_method,) * len(estimators),
        kernel_columns=kernel_columns,
        copies_input=any(map(can_mutate_input, prototypes)),
        requires_serial_execution=any(map(resets_warning_filters, prototypes)),
        constant_signs={
            index: estimator.sign
            for index, estimator in enumerate(estimators)
            if isinstance(estimator, ConstantModel)
        },
    )


def _get_spec(estimator: Any) -> _FallbackSpec:
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        return _FallbackSpec("prediction", REGRESSION, True)
    final_step = get_final_estimator(estimator)
    name = get_registry_key(final_step)
    response = _THRESHOLDED_RESPONSES.get(name)
    if response == "log_odds":
        return _FallbackSpec(response, _LOG_ODDS, True)
    lacks_predict = not hasattr(estimator, "predict")
    if hasattr(estimator, "decision_function"):
        if response and response.endswith("decision_value"):
            loss = getattr(final_step, "loss", "log_loss")
            is_logistic = name in _LOGISTIC_CLASSES and loss == "log_loss"
            activation = (
                SIGMOID if is_logistic else get_binary_activation(final_step, name)
            )
            return _FallbackSpec(response, activation, True)
        is_lightgbm = response and getattr(final_step, "objective_", None) == "binary"
        is_thresholded = lacks_predict or is_lightgbm or _has_linear_predict(final_step)
        return _FallbackSpec("decision_value", IDENTITY, bool(is_thresholded))
    if hasattr(estimator, "predict_proba") or lacks_predict:
        return _FallbackSpec(
            "probability", PROBABILITY, lacks_predict or bool(response)
        )
    return _FallbackSpec("prediction", REGRESSION, True)


def _has_linear_predict(estimator: Any) -> bool:
    """Whether `predict` is the inherited method that thresholds decision values."""
    predict = getattr(estimator.predict, "__func__", None)
    return getattr(predict, "__qualname__", "") == "LinearClassifierMixin.predict"
