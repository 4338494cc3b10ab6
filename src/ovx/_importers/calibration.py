"""`CalibratedClassifierCV`: the mean of the calibrated probabilities of its folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovx._importers.calibration_error import check_reproducible
from ovx._importers.linear import is_plain_linear
from ovx._importers.registry import (
    ImportedClassifier,
    import_classifier,
    register_classifier,
)
from ovx._ir.calibration import Calibration, average_folds, build_calibrated_outputs
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node, replace_node
from ovx._ir.operators.activations import (
    Normalize,
    NormalizedSigmoid,
    Sigmoid,
    concatenate_knots,
)
from ovx._ir.operators.model import ModelOperator
from ovx._ir.outputs import ClassifierOutputs, to_classifier
from ovx._ir.scores import SIGMOID, Scores
from ovx._utils.estimator_inspection import get_final_estimator
from ovx._utils.sklearn_compat import CALIBRATES_PROBABILITIES


@register_classifier("CalibratedClassifierCV")
def import_calibrated(estimator: Any, features: Node) -> ImportedClassifier:
    if not (folds := getattr(estimator, "calibrated_classifiers_", ())):
        raise UnsupportedModelError("the calibrated model is not fitted")
    models = [import_classifier(fold.estimator, features) for fold in folds]
    calibrations = [_get_calibration(fold, len(estimator.classes_)) for fold in folds]
    if len({(c.method, c.input_kind) for c in calibrations}) > 1:
        raise UnsupportedModelError("the folds differ in method or input_kind")
    for fold, model, calibration in zip(folds, models, calibrations, strict=True):
        if calibration.input_kind != "decision_values":
            check_reproducible(fold.estimator, model, calibration)
        elif not _has_class_decision_values(fold.estimator, model):
            raise UnsupportedModelError(
                "the calibrated model has no per-class decision values"
            )
    binary_models = [model for model in models if isinstance(model, Scores)]
    if len(binary_models) == len(models) and (
        scores := _calibrate_binary(binary_models, calibrations)
    ):
        return scores
    classifiers = list(map(to_classifier, models))
    if any(classifier.is_multilabel for classifier in classifiers):
        raise UnsupportedModelError("the calibrated model is multilabel")
    if is_plain_linear(get_final_estimator(folds[0].estimator)):
        classifiers = list(map(_allow_sigmoid_underflow, classifiers))
    return build_calibrated_outputs(classifiers, calibrations)


def _allow_sigmoid_underflow(classifier: ClassifierOutputs) -> ClassifierOutputs:
    """Return uniform probabilities if all sigmoids underflow, as during fitting."""
    node = classifier.predict_proba
    if not (node and isinstance(node.operator, NormalizedSigmoid)):
        return classifier
    return ClassifierOutputs(
        *replace_node(classifier, node, Normalize()(Sigmoid()(*node.inputs)))
    )


def _has_class_decision_values(estimator: Any, model: ImportedClassifier) -> bool:
    if isinstance(model, Scores):
        return not model.decision_threshold
    is_by_class = (
        len(estimator.classes_) == 2 or model.decision_function is model.class_scores
    )
    return is_by_class and hasattr(estimator, "decision_function")


def _calibrate_binary(
    folds: Sequence[Scores], calibrations: Sequence[Calibration]
) -> Scores | None:
    """Return the calibrated model as `Scores`, so that it can be stacked."""
    reads_raw = calibrations[0].input_kind == "decision_values"
    if not all(f.raw and (reads_raw or f.has_shared_activation) for f in folds):
        return None
    pairs = list(zip(calibrations, folds, strict=True))
    if reads_raw and all(raws := [_fold_curve(c, f.get_raw()) for c, f in pairs]):
        fold_scores = [
            SIGMOID.apply(raw, has_decision_values=False) for raw in raws if raw
        ]
        if len(fold_scores) == 1:
            return fold_scores[0]
        mean = average_folds([scores.get_probabilities() for scores in fold_scores])
        return Scores(None, mean, has_decision_values=False)
    probabilities = [
        calibration.calibrate_columns(
            fold.get_raw() if reads_raw else fold.get_probabilities()
        )
        for calibration, fold in pairs
    ]
    mean = average_folds(probabilities)
    return Scores(None, mean, has_decision_values=False, has_shared_activation=False)


def _fold_curve(calibration: Calibration, raw: Node) -> Node | None:
    """Return the calibrated log-odds as one model node, or None if not foldable."""
    is_affine = calibration.method != "isotonic" and calibration.is_float64
    if not (is_affine and isinstance(raw.operator, ModelOperator)):
        return None
    operator = raw.operator.fold_output_affine(*calibration.table[0, :, 0].tolist())
    return operator(*raw.inputs) if operator else None


def _get_calibration(fold: Any, n_classes: int) -> Calibration:
    input_kind, n_curves = _get_input_kind(fold), 1 if n_classes == 2 else n_classes
    tables = [_get_curve(fold.method, c)[None] for c in fold.calibrators]
    is_temperature = fold.method == "temperature"
    if is_temperature and n_classes == 2 and input_kind == "decision_values":
        tables = [2 * tables[0]]  # softmax(-x, x) is the sigmoid of 2 x
    elif is_temperature:
        tables *= n_curves  # one temperature for all classes
    if len(tables) != n_curves or len(fold.estimator.classes_) != n_classes:
        raise UnsupportedModelError("a fold of the calibration lacks a class")
    is_float64 = not (is_temperature and CALIBRATES_PROBABILITIES)
    return Calibration(fold.method, input_kind, concatenate_knots(tables), is_float64)


def _get_input_kind(fold: Any) -> str:
    if not hasattr(fold.estimator, "predict_proba") or (
        hasattr(fold.estimator, "decision_function") and not CALIBRATES_PROBABILITIES
    ):
        return "decision_values"
    if CALIBRATES_PROBABILITIES and fold.method != "isotonic":
        return "clipped_log"
    return "shifted_log" if fold.method == "temperature" else "probabilities"


def _get_curve(method: str, calibrator: Any) -> np.ndarray:
    if method == "sigmoid":
        return -np.array([[calibrator.a_], [calibrator.b_]], float)
    if method == "temperature":
        return np.array([[calibrator.beta_], [0]], float)
    if method != "isotonic" or calibrator.out_of_bounds != "clip":
        raise UnsupportedModelError(f"the calibration has an unknown method={method!r}")
    knots = np.array([calibrator.X_thresholds_, calibrator.y_thresholds_])
    if not (np.isfinite(knots).all() and (np.diff(knots) >= 0).all()):
        raise UnsupportedModelError("the knots of an isotonic curve are not increasing")
    return knots
