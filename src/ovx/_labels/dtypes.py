"""Lossless conversion of labels to and from NumPy arrays."""

import datetime
from typing import Any

import numpy as np

_TIME_TYPES = np.datetime64, np.timedelta64, datetime.date, datetime.timedelta
_NUMPY_SCALAR_TYPES = np.integer, np.floating, np.str_, np.bool_
_PYTHON_SCALAR_TYPES = int, float, str, bytes


def to_label_list(values: np.ndarray) -> list[Any]:
    # `tolist` would convert nanosecond times, which have no Python type, to integers.
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def to_python_scalars(labels: list[Any]) -> list[Any]:
    """Return `labels` with NumPy numbers and strings converted to Python types."""
    types = set(map(type, labels)) - {np.timedelta64}  # subclasses np.integer
    types = {cls for cls in types if issubclass(cls, _NUMPY_SCALAR_TYPES)}
    if not types:
        return labels
    return [
        _to_python_scalar(label) if type(label) in types else label for label in labels
    ]


def _to_python_scalar(scalar: Any) -> Any:
    # `item` and `str` would drop the trailing NULs of a string.
    return str.__str__(scalar) if isinstance(scalar, str) else scalar.item()


def to_object_array(labels: list[Any]) -> np.ndarray:
    return np.fromiter(labels, object, len(labels))


def to_lossless_array(labels: list[Any]) -> np.ndarray:
    """Return `np.array(labels)`, with a wider dtype if that conversion is lossy.

    NumPy rounds a mix of small and very large integers, and drops trailing NULs.
    """
    types = set(map(type, labels))
    is_safe_text = types == {str} and "\0" not in "".join(labels)
    if is_safe_text or types in ({np.datetime64}, {np.timedelta64}):
        return np.array(labels)
    values = to_python_scalars(labels)
    types = set(map(type, values))
    if not all(issubclass(cls, _PYTHON_SCALAR_TYPES) for cls in types):
        return to_object_array(values)
    array = np.array(labels)
    if array.dtype.kind == "f" and types and all(issubclass(cls, int) for cls in types):
        return np.array(values, np.uint64 if min(values) >= 0 else object)
    return array if array.tolist() == values else to_object_array(values)


def to_comparison_key(label: Any) -> Any:
    """Return a type-independent key for a timezone-naive time, or else `label`."""
    if not isinstance(label, _TIME_TYPES) or getattr(label, "tzinfo", None):
        return label
    is_duration = isinstance(label, np.timedelta64 | datetime.timedelta)
    cls: Any = np.timedelta64 if is_duration else np.datetime64
    time = label.to_numpy() if hasattr(label, "to_numpy") else cls(label)
    # Nanoseconds alone would overflow int64 about three centuries from 1970.
    seconds = time.astype(cls(0, "s").dtype)
    nanoseconds = (time - seconds).astype("m8[ns]")
    return cls, int(seconds.astype(np.int64)), int(nanoseconds.astype(np.int64))
