"""The subgraphs of fitted calibration curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovx._ir.node import Node
from ovx._ir.operators.activations import (
    Affine,
    CastToFloat64,
    Log,
    Normalize,
    PiecewiseLinear,
    Sigmoid,
    Softmax,
)
from ovx._ir.operators.columns import BinaryExpand, Mean, Slice
from ovx._ir.operators.pairwise import BinaryCoupling
from ovx._ir.outputs import ClassifierOutputs, build_probability_outputs

_MIN_LIBSVM_PROBABILITY = 1e-7  # lower bound for both classes of a pair


class Calibration(NamedTuple):
    """One fitted curve for each column."""

    method: str  # "sigmoid", "isotonic" or "temperature"
    # The input of the curves: "decision_values", "probabilities", or log-probabilities
    # as "shifted_log" or "clipped_log".
    input_kind: str
    # Indexed [column][x or y][knot] if isotonic, else [column][slope or offset][0].
    table: np.ndarray
    is_float64: bool = True  # Return float64 regardless of the input dtype.

    def calibrate_columns(self, scores: Node, allows_row_scaling: bool = False) -> Node:
        """Return the probability of each column, as a binary model."""
        values = self._apply_curves(scores, uses_odds=True)
        return (
            values if self.method == "isotonic" else Sigmoid(allows_row_scaling)(values)
        )

    def calibrate_classes(self, classifier: ClassifierOutputs) -> Node:
        """Return the probabilities of the classes, which sum to 1."""
        _, scores = classifier.get_ranking(self.input_kind != "decision_values")
        if scores.n_columns == 2:  # Two classes share one curve.
            return BinaryExpand(total=1.0)(self.calibrate_columns(Slice(1, 1)(scores)))
        if self.method == "temperature":
            return Softmax()(self._apply_curves(scores, uses_odds=False))
        return Normalize()(self.calibrate_columns(scores, allows_row_scaling=True))

    def _apply_curves(self, scores: Node, uses_odds: bool) -> Node:
        if self.input_kind.endswith("_log"):
            scores = Log(self.input_kind == "clipped_log", uses_odds)(scores)
        if self.method == "isotonic":
            scores = PiecewiseLinear(self.table)(scores)
        else:
            scores = Affine(*self.table[:, :, 0].T)(scores)
        return CastToFloat64()(scores) if self.is_float64 else scores


def average_folds(folds: Sequence[Node]) -> Node:
    return Mean(len(folds))(*folds) if folds[1:] else folds[0]


def build_calibrated_outputs(
    folds: Sequence[ClassifierOutputs], calibrations: Sequence[Calibration]
) -> ClassifierOutputs:
    """Return the classifier that averages the calibrated probabilities of `folds`."""
    pairs = zip(calibrations, folds, strict=True)
    probabilities = [calibration.calibrate_classes(fold) for calibration, fold in pairs]
    return build_probability_outputs(average_folds(probabilities))


def apply_platt_scaling(raw: Node, table: np.ndarray, is_binary: bool) -> Node:
    """Return libsvm's probability of the higher class index of each pair."""
    probabilities = Calibration("sigmoid", "decision_values", table).calibrate_columns(
        raw
    )
    clip = Affine(low=_MIN_LIBSVM_PROBABILITY, high=1 - _MIN_LIBSVM_PROBABILITY)
    return BinaryCoupling()(clip(probabilities)) if is_binary else clip(probabilities)
