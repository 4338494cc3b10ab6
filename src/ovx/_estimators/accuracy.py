"""Encoding targets and predictions so that `accuracy_score` validates them quickly.

`accuracy_score` sorts all values to infer their type, at 10x the cost of `predict`.
"""

from typing import Any

import numpy as np

from ovx._labels.factorize import (
    build_class_index,
    factorize_labels,
    find_class_indices,
)
from ovx._labels.indicator import mask_to_csr


def encode_targets_for_accuracy(y: Any, y_pred: Any, classes: Any) -> tuple[Any, Any]:
    """Return `y` and `y_pred`, with class indices for strings and CSR for indicators.

    Any other input is returned unchanged, for scikit-learn to validate.
    """
    if np.ndim(y_pred) == 2:
        return _to_csr_if_indicator(y), _to_csr_if_indicator(y_pred)
    if isinstance(classes[0], str) and getattr(y, "ndim", 1) == 1:
        class_index = build_class_index(np.asarray(classes))
        true_codes = _encode_labels(y, class_index)
        predicted_codes = _encode_labels(y_pred, class_index)
        if true_codes is not None and predicted_codes is not None:
            return true_codes, predicted_codes
    return y, y_pred


def _to_csr_if_indicator(Y: Any) -> Any:
    is_matrix = type(Y) is np.ndarray and Y.ndim == 2 and Y.shape[1] > 1
    if is_matrix and Y.size and Y.dtype.kind in "biu" and 0 <= Y.min() <= Y.max() <= 1:
        return mask_to_csr(Y, Y != 0)
    return Y


def _encode_labels(labels: Any, class_index: dict[Any, int]) -> np.ndarray | None:
    """Return the class index of each label, or None if a label is unknown."""
    try:
        encoded, _ = factorize_labels(labels)
    except TypeError:  # an unhashable label
        return None
    indices, _ = find_class_indices(encoded.labels, class_index)
    return indices[encoded.codes] if (indices >= 0).all() else None
