"""Factorizing labels from any supported container, and mapping them to classes."""

import reprlib
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._inputs.containers import (
    get_arrow_source,
    get_single_column,
    require_iterable,
    to_indexable,
    to_python_objects,
)
from ovx._kernels import labels as label_kernels
from ovx._labels.arrow import factorize_arrow
from ovx._labels.dtypes import to_comparison_key, to_label_list
from ovx._labels.encoded import EncodedLabels

COLLECTION_TYPES = list, tuple, set, frozenset, np.ndarray  # valid row containers
_FIXED_WIDTH_KINDS = "biufUSmM"  # dtype kinds that the kernel hashes as raw bytes


def _factorize_objects(labels: list[Any]) -> EncodedLabels:
    return EncodedLabels(*label_kernels.factorize_objects(labels))


def _factorize_array(values: np.ndarray) -> EncodedLabels:
    if np.ma.isMaskedArray(values) or values.dtype.kind not in _FIXED_WIDTH_KINDS:
        return _factorize_objects(values.ravel().tolist())
    table = label_kernels.InternTable()
    codes = label_kernels.factorize_array(table, values)
    unique_values = table.get_key_array(values.dtype) if len(codes) else values.ravel()
    return EncodedLabels(to_label_list(unique_values), codes)


def factorize_label_sets(y: Any, sep: str | None) -> EncodedLabels:
    """Factorize any number of labels per row. `y` must come from `to_indexable`."""
    if type(y) is not list:
        if isinstance(y, str | bytes) or sp.issparse(y):
            raise TypeError(
                "y must be a collection with one set of labels per row, but is a "
                f"{type(y).__name__}: {reprlib.repr(y)}."
            )
        require_iterable(y, "y")
        y = get_single_column(y)
        source = get_arrow_source(y)
        if source is not None and (encoded := factorize_arrow(source, True, sep)):
            return encoded
        y = np.asanyarray(y) if _has_numeric_dtype(y) else to_python_objects(y)
    if isinstance(y, np.ndarray):
        if y.ndim == 2 and y.shape[1] == 1 and (sep or _contains_collections(y)):
            y = y[:, 0]
        if y.ndim == 2:
            indptr = np.arange(len(y) + 1, dtype=np.int64) * y.shape[1]
            return _factorize_array(y)._replace(indptr=indptr)
        if sep and y.ndim == 1 and _has_numeric_dtype(y):
            encoded = _factorize_array(y)
            # Restore the dtype, which determines how a float is formatted.
            numbers = [x if x is None else y.dtype.type(x) for x in encoded.labels]
            return encoded.expand_labels(numbers, sep)
        y = to_label_list(y)
    return EncodedLabels(*label_kernels.factorize_object_rows(y, sep))


def _has_numeric_dtype(y: object) -> bool:
    dtype = getattr(y, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _contains_collections(column: np.ndarray) -> bool:
    return column.dtype == object and any(
        isinstance(value, COLLECTION_TYPES) for value in column.flat
    )


def factorize_labels(y: Any) -> tuple[EncodedLabels, np.dtype | None]:
    """Factorize one label per row. `y` must come from `to_indexable`.

    Also return a dtype that can represent all labels, or None if it is unknown.
    """
    if isinstance(y, list | tuple):
        return _factorize_objects(list(y)), None
    y = get_single_column(y)
    if (source := get_arrow_source(y)) is not None:
        encoded = factorize_arrow(source, is_multilabel=False)
        if encoded is None:
            encoded = _factorize_objects(to_python_objects(y))
            return encoded, _infer_time_dtype(y, encoded.labels)
        if not isinstance(encoded.labels[0], str):
            return encoded, np.asarray(y[:1]).dtype
        # NumPy converts polars strings to a fixed-width dtype, and others to objects.
        return encoded, None if hasattr(y, "to_arrow") else np.dtype(object)
    if hasattr(y, "cat") and hasattr(y, "iloc"):
        categories = np.asarray(y.cat.categories)
        codes = y.cat.codes.to_numpy(np.int32) + np.int32(1)
        encoded = EncodedLabels([None, *to_label_list(categories)], codes)
        return encoded.drop_unused_labels(), categories.dtype
    values = np.asanyarray(y)
    return _factorize_array(values), values.dtype


def _infer_time_dtype(y: Any, labels: list[Any]) -> np.dtype | None:
    """Return the NumPy dtype of `y` if `labels` are timezone-naive, or else None."""
    if not labels or not isinstance(labels[0], date | timedelta):
        return None
    return None if getattr(labels[0], "tzinfo", None) else np.asarray(y[:1]).dtype


def list_classes(classes: Any) -> list[Any]:
    """Return the elements of the one-dimensional container `classes`, losslessly."""
    if isinstance(classes, Mapping):
        return list(classes)
    classes = to_indexable(classes, "classes")
    if isinstance(classes, np.ndarray):
        return to_label_list(classes)
    if get_arrow_source(classes) is None:
        return list(classes)
    encoded, _ = factorize_labels(get_single_column(classes, "classes"))
    return [encoded.labels[code] for code in encoded.codes]


def sort_classes(labels: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the sorted unique `labels`, and each label's index (-1 if missing)."""
    try:
        return label_kernels.sort_labels(labels)
    except TypeError as error:
        examples = {type(x): x for x in labels if not label_kernels.is_missing(x)}
        raise TypeError(
            f"The labels cannot be ordered: {reprlib.repr(list(examples.values()))} "
            f"({error}). Convert them to one type, or list them in `classes`."
        ) from error


def _get_lookup_key(label: Any) -> Any:
    return None if label_kernels.is_missing(label) else to_comparison_key(label)


def build_class_index(classes: np.ndarray) -> dict[Any, int]:
    """Map each class to its index. The key None represents every missing value."""
    return {
        label if type(label) in (str, int) else _get_lookup_key(label): index
        for index, label in enumerate(to_label_list(classes))
    }


def find_class_indices(
    labels: list[Any], class_index: dict[Any, int]
) -> tuple[np.ndarray, list[Any]]:
    """Return each label's class index or -1, and the unknown non-missing labels."""
    indices = label_kernels.lookup_columns(labels, class_index)
    unknown_labels: dict[Any, None] = {}
    for code in np.flatnonzero(indices < 0).tolist():
        label = labels[code]
        key = label if type(label) in (str, int) else _get_lookup_key(label)
        if key in class_index:
            indices[code] = class_index[key]
        elif key is not None:
            unknown_labels[label] = None
    return indices, list(unknown_labels)
