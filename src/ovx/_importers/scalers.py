"""scikit-learn's scalers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ovx._importers.registry import get_fitted_array, register_transformer
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.scaling import RequireDense, Scale
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._utils.estimator_inspection import get_sklearn_class_name, unwrap_frozen
from ovx._utils.sklearn_compat import is_scaler_mean_rounded

_Operations = Iterator[tuple[str, Any]]  # (`Scale.operation`, operands) pairs


def _iter_standard_operations(scaler: Any) -> _Operations:
    if scaler.with_mean:
        yield "subtract", get_fitted_array(scaler, "mean_")
    if scaler.with_std:
        yield "divide", get_fitted_array(scaler, "scale_")


def _iter_robust_operations(scaler: Any) -> _Operations:
    if scaler.with_centering:
        yield "subtract", get_fitted_array(scaler, "center_")
    if scaler.with_scaling:
        yield "divide", get_fitted_array(scaler, "scale_")


def _iter_min_max_operations(scaler: Any) -> _Operations:
    yield "multiply", get_fitted_array(scaler, "scale_")
    yield "subtract", -get_fitted_array(scaler, "min_")
    if scaler.clip:
        yield from zip(("clip_min", "clip_max"), scaler.feature_range, strict=True)


def _iter_max_abs_operations(scaler: Any) -> _Operations:
    yield "divide", get_fitted_array(scaler, "scale_")
    if getattr(scaler, "clip", False):
        yield from (("clip_min", -1), ("clip_max", 1))


def _iter_normalizer_operations(scaler: Any) -> _Operations:
    if scaler.norm not in ("l1", "l2", "max"):
        raise UnsupportedModelError(f"the Normalizer has norm={scaler.norm!r}")
    yield scaler.norm, 1


_OPERATIONS: dict[Any, Callable[[Any], _Operations]] = {
    "StandardScaler": _iter_standard_operations,
    "RobustScaler": _iter_robust_operations,
    "MinMaxScaler": _iter_min_max_operations,
    "MaxAbsScaler": _iter_max_abs_operations,
    "Normalizer": _iter_normalizer_operations,
}


def is_scaler(step: Any) -> bool:
    return get_sklearn_class_name(unwrap_frozen(step)) in _OPERATIONS


@register_transformer(*_OPERATIONS)
def import_scaler(scaler: Any, features: Node) -> Node:
    name = get_sklearn_class_name(scaler)
    # Even a no-op scaler converts integers to floats.
    operations = [*_OPERATIONS[name](scaler)] or [("multiply", 1)]
    if name == "MinMaxScaler":
        features = RequireDense()(features)
    elif operations[0][0] == "subtract":
        message = f"Cannot center sparse matrices, as the model's {name} would have to."
        features = RequireDense(message)(features)
    rounds_operands = name == "StandardScaler" and is_scaler_mean_rounded()
    for operation, operands in operations:
        if np.isnan(operands).any():
            raise UnsupportedModelError(f"the statistics of the {name} contain NaN")
        dtype = FLOAT32 if getattr(operands, "dtype", None) == FLOAT32 else FLOAT64
        features = Scale(operation, np.array(operands, dtype), rounds_operands)(
            features
        )
    return features
