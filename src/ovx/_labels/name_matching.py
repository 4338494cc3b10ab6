"""Aligning columns or values with labels by name."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ovx._inputs.containers import is_frame, to_indexable_table
from ovx._labels.dtypes import to_python_scalars


def get_names(container: Any) -> list[Any] | None:
    """Return the column names of a frame, the index of a series or the keys of a dict.

    Return None if there are no names, or only the defaults of pandas or polars.
    """
    if isinstance(container, Mapping):
        return list(container)
    if hasattr(type(container), "column_names"):  # in Arrow, `columns` is the data
        return list(container.column_names)
    if is_frame(container):
        index = container.columns
    elif hasattr(container, "iloc"):
        index = container.index
    else:
        return None
    names = list(index)
    if type(index).__name__ == "RangeIndex":
        return None if names == list(range(len(names))) else names
    is_polars_default = isinstance(index, list) and all(
        name == f"column_{i}" for i, name in enumerate(names)
    )
    return None if is_polars_default else names


def get_indices_by_name(
    names: Iterable[Any], expected_names: Iterable[Any], parameter_name: str
) -> np.ndarray:
    """Return the index in `names` of each expected name, falling back to its `str`.

    Raise ValueError, mentioning `parameter_name`, unless the match is one-to-one.
    """
    names, expected = list(names), list(expected_names)
    strings = [str(name) for name in names]
    if strings == [str(name) for name in expected] and set(map(type, names)) <= {str}:
        return np.arange(len(expected))
    index_by_name = {name: index for index, name in enumerate(names)}
    all_indices = set(index_by_name.values())
    indices = [index_by_name.get(name, -1) for name in expected]
    index_by_string = {strings[index]: index for index in all_indices - set(indices)}
    indices = [
        index_by_string.pop(str(name), -1) if index < 0 else index
        for name, index in zip(expected, indices, strict=True)
    ]
    mismatches = {
        "missing": [name for name, i in zip(expected, indices, strict=True) if i < 0],
        "extra": [names[index] for index in all_indices - set(indices)],
        "repeated": find_duplicates(names) or find_duplicates(expected),
    }
    if details := ", ".join(
        f"{reason} {format_truncated_list(invalid_names)}"
        for reason, invalid_names in mismatches.items()
        if invalid_names
    ):
        raise ValueError(
            f"The names in {parameter_name} do not match the labels: {details}. To "
            "match by position, pass an array."
        )
    return np.array(indices, np.intp)


def are_column_indices(names: list[Any], n_columns: int) -> bool:
    """Return whether `names` permutes `range(n_columns)`, as integers or strings.

    Such `names` are the column indices of unnamed labels.
    """
    return set(map(str, names)) == set(map(str, range(n_columns)))


def select_columns_by_name(
    Y: Any, expected_names: Iterable[Any] | None, parameter_name: str
) -> Any:
    """Return a frame as an array with its columns in the order of `expected_names`.

    If `Y` has no names or `expected_names` is None, return `to_indexable_table(Y)`.
    """
    Y = to_indexable_table(Y)
    names = get_names(Y) if is_frame(Y) else None
    if names is None or expected_names is None:
        return Y
    expected, n_columns = list(expected_names), len(names)
    if names == list(range(n_columns)) and not are_column_indices(expected, n_columns):
        return Y  # positional names, as from `read_csv(header=None)`
    indices = get_indices_by_name(names, expected, parameter_name)
    return np.asarray(Y) if (np.diff(indices) == 1).all() else np.asarray(Y)[:, indices]


def find_duplicates(names: list[Any]) -> list[Any]:
    return [name for name, count in Counter(names).items() if count > 1]


def format_truncated_list(labels: list[Any]) -> str:
    """Format up to ten of `labels` for a message, with the omitted count."""
    examples = to_python_scalars(sorted(labels, key=str)[:10])
    n_omitted = len(labels) - len(examples)
    return f"{examples} and {n_omitted} more" if n_omitted else str(examples)
