"""Detecting a calibration that amplifies the rounding errors of its model.

A curve that was fitted on saturated probabilities can rise by 0.1 within a few ULPs.
Its output then matches scikit-learn's only if its input is rounded identically.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from ovx._importers.registry import ImportedClassifier
from ovx._ir.calibration import Calibration
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import sort_nodes
from ovx._ir.operators.activations import (
    NormalizedSigmoid,
    PiecewiseLinear,
    Sigmoid,
    Softmax,
)
from ovx._ir.operators.tree_ensemble import TreeEnsemble
from ovx._ir.scores import Scores
from ovx._utils.estimator_inspection import get_final_estimator

# scikit-learn subtracts log-likelihoods of order 100, which rounds a probability
# near 1 to a multiple of about 1e-13. The kernels use the more accurate log-odds.
_NAIVE_BAYES_ERROR = 1e-13
_TOLERANCE = 1e-9  # maximum absolute error of float64 scores
# Without these operators, probabilities saturate at exactly 0 and 1.
_SMOOTH_ACTIVATIONS = Sigmoid, NormalizedSigmoid, Softmax, PiecewiseLinear


def check_reproducible(
    estimator: Any, model: ImportedClassifier, calibration: Calibration
) -> None:
    """Raise UnsupportedModelError if `calibration` amplifies the error of `model`."""
    input_error = _estimate_input_error(estimator, model)
    if input_error and _estimate_output_error(calibration, input_error) > _TOLERANCE:
        raise UnsupportedModelError(
            "the calibration amplifies the rounding errors of saturated probabilities"
        )


def _estimate_input_error(estimator: Any, model: ImportedClassifier) -> float:
    """Return the relative error of a compiled probability near 1."""
    is_binary = isinstance(model, Scores)
    node = (
        model.get_probabilities()
        if isinstance(model, Scores)
        else model.get_ranking(True)[1]
    )
    base = get_final_estimator(estimator)
    base = get_final_estimator(getattr(base, "estimator", base))  # Unwrap one level.
    if hasattr(base, "predict_joint_log_proba"):
        return _NAIVE_BAYES_ERROR
    if is_binary or isinstance(node.operator, Softmax):
        return 0.0  # The sigmoid and softmax kernels round as the source model does.
    operators = [ancestor.operator for ancestor in sort_nodes([node])]
    if not any(isinstance(op, _SMOOTH_ACTIVATIONS) for op in operators):
        return 0.0
    dtypes = (op.dtype for op in operators if isinstance(op, TreeEnsemble))
    # The error comes from dividing each row by its sum.
    return 2 * float(np.finfo(next(dtypes, "float64")).eps)


def _estimate_output_error(calibration: Calibration, input_error: float) -> float:
    table = calibration.table
    if calibration.method == "isotonic":
        x, y = np.moveaxis(table.astype(np.float64), 1, 0)
        fractions = input_error * abs(x[:, 1:]) / np.diff(x).clip(min=1e-300)
        return (np.diff(y) * fractions.clip(max=1)).max(initial=0)
    # The log-odds of a probability near 1 use 1 - p, which has cancellation.
    uses_odds = calibration.method == "sigmoid" or len(table) == 1
    if not (calibration.input_kind.endswith("_log") and uses_odds):
        return 0.0
    slopes, offsets = table[:, :, 0].T
    log_odds = -np.log([[input_error], [float(np.finfo(np.float64).eps)]])
    return np.ptp(expit(slopes * log_odds + offsets), axis=0).max()
