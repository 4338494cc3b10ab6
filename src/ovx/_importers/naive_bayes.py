"""The naive Bayes models whose log-odds are linear."""

from typing import Any

import numpy as np

from ovx._importers.registry import (
    ImportedClassifier,
    get_fitted_array,
    register_classifier,
)
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.graph import is_input_matrix
from ovx._ir.node import Node
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.scaling import Binarize
from ovx._ir.outputs import build_argmax_outputs
from ovx._ir.scores import SIGMOID, SOFTMAX
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._utils.estimator_inspection import get_sklearn_class_name


@register_classifier("MultinomialNB", "ComplementNB", "BernoulliNB")
def import_naive_bayes(estimator: Any, features: Node) -> ImportedClassifier:
    name = get_sklearn_class_name(estimator)
    n_classes = len(get_fitted_array(estimator, "classes_"))
    weights = get_fitted_array(estimator, "feature_log_prob_", n_classes)
    priors = get_fitted_array(estimator, "class_log_prior_", n_classes)
    if name == "ComplementNB":
        priors = np.zeros(n_classes, weights.dtype)
    dtype = FLOAT32 if weights.dtype == priors.dtype == FLOAT32 else FLOAT64
    weights, priors = weights.astype(FLOAT64), priors.astype(FLOAT64)
    with np.errstate(all="ignore"):
        if name == "BernoulliNB":
            log_absent = np.log(1 - np.exp(weights))
            weights, priors = weights - log_absent, priors + log_absent.sum(axis=1)
        # Softmax is shift-invariant, so subtract class 0 to reduce the magnitudes.
        weights, priors = weights - weights[0], priors - priors[0]
    if not (np.isfinite(weights).all() and np.isfinite(priors).all()):
        raise UnsupportedModelError("a naive Bayes model has a probability of 0 or 1")
    if name == "BernoulliNB" and estimator.binarize is not None:
        if estimator.binarize < 0:
            raise UnsupportedModelError(
                f"BernoulliNB has binarize={estimator.binarize}"
            )
        if not is_input_matrix(features):
            raise UnsupportedModelError("rounding could flip a binarized feature")
        features = Binarize(estimator.binarize)(features)
    if n_classes == 2:
        log_odds = Linear(weights[1:], priors[1:], dtype)(features)
        return SIGMOID.apply(log_odds, has_decision_values=False)
    raw = Linear(weights, priors, dtype)(features)
    return build_argmax_outputs(SOFTMAX.apply(raw, has_decision_values=False))
