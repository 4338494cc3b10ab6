"""Validating classification targets: one class per row, or an indicator matrix."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import to_canonical_csr
from ovx._inputs.containers import get_arrow_source, is_frame, to_indexable_table
from ovx._kernels import labels as label_kernels
from ovx._labels.dtypes import to_lossless_array
from ovx._labels.encoded import EncodedLabels
from ovx._labels.factorize import COLLECTION_TYPES, factorize_labels, sort_classes
from ovx._labels.indicator import get_stored_values, mask_to_csr, to_array_or_csr
from ovx._labels.name_matching import get_names

_BINARIZER_HINT = "For a set of labels in each row, use MultiLabelBinarizer first."
_LABEL_LISTS_MESSAGE = (
    "You appear to be using a legacy multi-label data representation. "
    + _BINARIZER_HINT
)
_MISSING_VALUE_MESSAGE = (
    "Input y contains NaN or a missing value. For unannotated labels, set y to 0, and "
    "pass OneVsRestClassifier a `label_weight` that is 0 at those entries."
)
_INFINITY_MESSAGE = "Input y contains infinity."


class Target(NamedTuple):
    """A validated y: either `encoded` (one class per row) or `indicator` (0/1 CSR)."""

    encoded: EncodedLabels | None
    dtype: np.dtype | None = None  # dtype of the input labels, or None if unknown
    indicator: Any = None
    is_column: bool = False  # whether y had shape (n_samples, 1)
    names: list[Any] | None = None  # column names of `indicator`, or None if unnamed

    @property
    def n_rows(self) -> int:
        return self.encoded.n_rows if self.encoded else self.indicator.shape[0]

    def to_single_label_indicator(self) -> "Target":
        """Return a 0/1 target as a one-column indicator, or else `self`."""
        if not self.encoded or not set(self.encoded.labels) <= {0, 1}:
            return self
        mask = np.array(self.encoded.labels, bool)[self.encoded.codes, None]
        return Target(None, indicator=mask_to_csr(mask, mask))

    def get_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted classes, and the class index of each encoded label."""
        assert self.encoded
        try:
            classes, indices = sort_classes(self.encoded.labels)
        except TypeError as error:
            message = str(error).replace(", or list them in `classes`", "")
            raise ValueError(message) from None
        if self.dtype is None or self.dtype.kind not in "biufmM":
            return to_lossless_array(classes), indices
        if self.dtype.kind in "mM":  # NumPy would drop the nanoseconds of pandas times
            classes = [c.to_numpy() if hasattr(c, "to_numpy") else c for c in classes]
        return np.array(classes, self.dtype), indices


def validate_target(y: Any) -> Target:
    """Return `y` as a `Target`, or raise ValueError if `y` is invalid."""
    y = to_indexable_table(y)
    names = get_names(y) if is_frame(y) else None
    if sp.issparse(y) and (y.ndim == 1 or y.shape[1] == 1):
        y = to_canonical_csr(y.reshape(-1, 1)).toarray()
    y = y if sp.issparse(y) else _to_column_or_array(y)
    shape: Any = y.shape if hasattr(y, "shape") else (len(y),)
    if not shape or not shape[0]:
        raise ValueError(f"y has 0 samples: {reprlib.repr(y)}")
    if len(shape) > 1 and shape[1:] != (1,):
        if not shape[1]:
            raise ValueError("y has 0 columns.")
        return Target(None, indicator=_validate_indicator(y), names=names)
    try:
        encoded, dtype = factorize_labels(y)
    except TypeError as error:  # an unhashable label
        raise ValueError(f"{_LABEL_LISTS_MESSAGE} {error}") from error
    _check_labels(encoded.labels)
    return Target(encoded, dtype, is_column=len(shape) > 1)


def _to_column_or_array(y: Any) -> Any:
    """Return `y` unchanged if `factorize_labels` supports it, and else as an array."""
    if isinstance(y, list | tuple):
        if not (y and isinstance(y[0], COLLECTION_TYPES)):
            return y
        if any(
            not isinstance(row, list | tuple | np.ndarray) or len(row) != len(y[0])
            for row in y
        ):
            raise ValueError(_LABEL_LISTS_MESSAGE)
        if len(y[0]) == 1:
            return to_lossless_array([row[0] for row in y])[:, None]
        return np.asarray(y)
    if is_frame(y):
        return y if len(y.columns) == 1 else np.asarray(y)
    if isinstance(y, range):
        return to_lossless_array(list(y))
    if isinstance(y, str) or not hasattr(y, "__array__"):
        raise ValueError(
            f"Expected array-like (array or non-string sequence), got {reprlib.repr(y)}"
        )
    if isinstance(y, np.ndarray) or hasattr(y, "iloc"):
        return y
    return np.asarray(y) if get_arrow_source(y) is None else y


def _validate_indicator(Y: Any) -> Any:
    """Return `Y` as 0/1 CSR. Negatives are 0 or -1, positives one integer above 0."""
    if np.ma.is_masked(Y):
        raise ValueError(_MISSING_VALUE_MESSAGE)
    values = get_stored_values(Y := to_array_or_csr(Y))
    if values.dtype == object:
        if any(map(label_kernels.is_missing, values.flat)):
            raise ValueError(_MISSING_VALUE_MESSAGE)
        if all(isinstance(x, int | float | np.number | np.bool_) for x in values.flat):
            values = values.astype(np.float64)
    if values.dtype.kind in "biuf" and Y.ndim == 2:
        max_value, min_value = values.max(initial=0), values.min(initial=0)
        if np.isnan(max_value):
            raise ValueError(_MISSING_VALUE_MESSAGE)
        if np.isinf(max_value):
            raise ValueError(_INFINITY_MESSAGE)
        n_positive = np.count_nonzero(values == max_value) if max_value else 0
        is_binary = n_positive + np.count_nonzero(values == min_value) == values.size
        if is_binary and max_value == int(max_value) and min_value in (0, -1):
            return mask_to_csr(Y, values > 0)
    raise ValueError(
        "Multioutput target data is not supported with label binarization: a "
        f"two-dimensional y must contain only 0 and 1. {_BINARIZER_HINT}"
    )


def _check_labels(labels: list[Any]) -> None:
    """Raise ValueError unless every label is a discrete scalar."""
    for label in labels:
        if type(label) is str or type(label) is int:
            continue
        if label_kernels.is_missing(label):
            raise ValueError(f"Input y contains NaN or a missing label ({label!r}).")
        if isinstance(label, COLLECTION_TYPES):
            raise ValueError(_LABEL_LISTS_MESSAGE)
        if isinstance(label, complex | np.complexfloating):
            raise ValueError("Complex data not supported")
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            if np.isinf(label):
                raise ValueError(_INFINITY_MESSAGE)
            raise ValueError(
                "Unknown label type: continuous target data is not supported with "
                f"label binarization. Classes must be discrete, but y contains {label}."
            )
