"""Matching the columns of a multilabel target with labels and their names."""

import reprlib
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ovx._inputs.containers import is_frame, to_indexable, to_python_objects
from ovx._labels.dtypes import to_label_list, to_object_array, to_python_scalars
from ovx._labels.name_matching import (
    are_column_indices,
    find_duplicates,
    format_truncated_list,
    get_indices_by_name,
    get_names,
)
from ovx._labels.targets import Target


def apply_label_names(target: Target, label_names: Any) -> Target:
    """Return `target` with `label_names`, which must match a frame's column names."""
    names = _validate_label_names(label_names)
    if target.is_column and len(names) == 1:
        target = target.to_single_label_indicator()
    if target.indicator is None:
        raise ValueError(
            "`label_names` names the columns of a 0/1 matrix, but y has one class in "
            "each row. Omit `label_names`: the values of y are the class names."
        )
    if len(names) != (n_columns := target.indicator.shape[1]):
        raise ValueError(
            f"`label_names` has {len(names)} names for {n_columns} columns."
        )
    if target.names is not None and not are_column_indices(target.names, n_columns):
        if set(map(str, names)) != set(map(str, target.names)):
            raise ValueError(
                f"`label_names` {format_truncated_list(names)} and the columns of y "
                f"{format_truncated_list(target.names)} do not match. To rename the "
                "columns, pass y.to_numpy()."
            )
        indices = get_indices_by_name(names, target.names, "`label_names`")
        names = [names[index] for index in indices]
    return target._replace(names=names)


def _validate_label_names(label_names: Any) -> list[Any]:
    is_ordered = not isinstance(label_names, str | bytes | Set | Mapping)
    is_1d = hasattr(label_names, "__len__") and getattr(label_names, "ndim", 1) == 1
    if not (is_ordered and is_1d):
        raise ValueError(
            "`label_names` must be a list or a 1-D array with one name per column, "
            f"got {reprlib.repr(label_names)}."
        )
    values = to_indexable(label_names)
    is_array = isinstance(values, np.ndarray)
    names = to_python_scalars(
        to_label_list(values) if is_array else list(to_python_objects(values))
    )
    try:
        duplicates = find_duplicates(names)
    except TypeError as error:
        raise ValueError(
            f"`label_names` contains a value that cannot be a name: {error}."
        ) from None
    if duplicates:
        raise ValueError(f"`label_names` repeats {format_truncated_list(duplicates)}.")
    return names


def resolve_label_columns(
    target: Target,
    has_explicit_names: bool,
    n_known: int = 0,
    known_names: np.ndarray | None = None,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return each label's column in `target` (None if in order), and the label names.

    The `n_known` labels of previous batches come first, and additional columns are new
    labels. With `has_explicit_names`, the names of `target` also replace the column
    indices that identify unnamed labels.
    """
    columns, n_columns = target.names, target.indicator.shape[1]
    if columns is not None and known_names is not None:
        if has_explicit_names:
            known_names = _fill_missing_names(known_names, columns)
        keys = set(known_names.tolist()) | set(map(str, known_names))
        new_names = [c for c in columns if c not in keys and str(c) not in keys]
        names = [*known_names, *new_names] if n_columns > n_known else list(known_names)
        return get_indices_by_name(columns, names, "y"), to_object_array(names)
    if n_columns < n_known:
        raise _make_column_count_error("y", n_columns, n_known)
    if known_names is not None:  # new unnamed labels are named by their column indices
        names = [*known_names, *range(n_known, n_columns)]
        if len(set(names)) < len(set(known_names)) + n_columns - n_known:
            raise ValueError(
                f"The {n_columns - n_known} new columns of y need names, since their "
                "indices are existing label names: pass `label_names`."
            )
        return None, to_object_array(names)
    if columns is None:
        return None, None
    if has_explicit_names or not n_known:
        return None, to_object_array(columns)
    # Unnamed labels are identified by column indices, which a reordered frame keeps.
    if are_column_indices(columns, n_columns):
        return get_indices_by_name(columns, range(n_columns), "y"), None
    return None, None


def _fill_missing_names(known_names: np.ndarray, columns: list[Any]) -> np.ndarray:
    """Replace each name that is only a column index with its entry in `columns`."""
    names, column_set = known_names.copy(), set(columns)
    for index, (name, column) in enumerate(zip(known_names, columns, strict=False)):
        if type(name) is int and name == index and name not in column_set:
            names[index] = column
    return names


def align_label_columns(
    target: Target, names: Any, n_labels: int, parameter_name: str
) -> Any:
    """Return the CSC indicator of `target` in label order, by `names` if possible."""
    Y, columns = target.indicator.tocsc(), target.names
    if names is None and columns is not None and are_column_indices(columns, n_labels):
        names = range(n_labels)
    if names is not None and columns is not None:
        return Y[:, get_indices_by_name(columns, names, parameter_name)]
    if Y.shape[1] != n_labels:
        raise _make_column_count_error(parameter_name, Y.shape[1], n_labels)
    return Y


def get_column_name(column: Any) -> Any:
    """Return the name of a Series or one-column frame, or None if it is unnamed."""
    if is_frame(column):
        return (get_names(column) or [None])[0]
    name = column.name if hasattr(type(column), "name") else None
    return None if isinstance(name, str) and not name else to_python_scalars([name])[0]


def _make_column_count_error(name: str, n_columns: int, n_labels: int) -> ValueError:
    return ValueError(f"{name} has {n_columns} columns for {n_labels} labels.")
