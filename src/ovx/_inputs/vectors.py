"""Reading a column that has a numeric vector in each row, such as embeddings."""

from numbers import Real
from typing import Any

import numpy as np

from ovx._inputs import arrow
from ovx._inputs.containers import (
    get_arrow_source,
    get_single_column,
    is_frame,
    to_indexable,
)
from ovx._kernels import labels as label_kernels

_VECTOR_TYPES = np.ndarray, list, tuple


def get_vector_blocks(X: Any) -> list[np.ndarray]:
    """Return a column of vectors as consecutive matrices, and `[]` for any other `X`.

    Each chunk of an Arrow or polars column becomes a view. Python objects are copied.
    """
    if isinstance(X, list) or is_frame(X):
        return []
    if isinstance(X, np.ndarray) or (source := get_arrow_source(X)) is None:
        has_objects = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == "O"
        return _stack_objects(X.tolist()) if has_objects else []
    blocks: list[np.ndarray] = []
    n_rows = 0
    for chunk in arrow.get_chunks(source):
        if not arrow.is_list(chunk) or not _is_numeric(chunk.child):
            return []
        n_features = blocks[0].shape[1] if blocks else None
        blocks.append(_get_chunk_matrix(chunk, n_rows, n_features))
        n_rows += chunk.length
    return blocks


def stack_vector_column(X: Any) -> Any:
    """Return a column of vectors as one matrix, and any other `X` unchanged."""
    blocks = get_vector_blocks(select_single_column(X))
    return np.concatenate(blocks) if blocks[1:] else blocks[0] if blocks else X


def select_single_column(X: Any) -> Any:
    """Return the column of a one-column data frame, and any other `X` unchanged."""
    is_single_column = is_frame(X) and getattr(X, "shape", ())[1:] == (1,)
    return get_single_column(to_indexable(X, "X"), "X") if is_single_column else X


def _is_numeric(array: Any) -> bool:
    return array.dictionary is None and array.format in arrow.NUMERIC_DTYPES


def _stack_objects(rows: list[Any]) -> list[np.ndarray]:
    first_row = next((row for row in rows if not label_kernels.is_missing(row)), None)
    if not isinstance(first_row, _VECTOR_TYPES) or np.ndim(first_row) != 1:
        return []
    if not all(isinstance(value, Real | np.bool_ | None) for value in first_row[:1]):
        return []
    for index, row in enumerate(rows):
        if not isinstance(row, _VECTOR_TYPES):
            raise ValueError(
                f"Row {index} of X has no vector: expected 1D array-like, "
                f"got {type(row).__name__}."
            )
        if len(row) != len(first_row):
            raise _make_length_error(len(first_row), index, len(row))
    matrix = np.array(rows)
    return [matrix if matrix.dtype.kind in "biuf" else matrix.astype(np.float64)]


def _make_length_error(expected_length: int, row: int, length: int) -> ValueError:
    return ValueError(
        f"The vectors of X differ in length: row 0 has {expected_length} numbers, and "
        f"row {row} has {length}."
    )


def _get_chunk_matrix(chunk: Any, first_row: int, n_features: int | None) -> np.ndarray:
    """Return an Arrow list array as a matrix, with NaN for each null value."""
    if (null_row := arrow.find_first_null(chunk)) is not None:
        raise ValueError(
            f"Row {first_row + null_row} of X has no vector: got a null list."
        )
    offsets = arrow.get_list_offsets(chunk, 0, chunk.length)
    lengths = np.diff(offsets)
    n_features = int(lengths[0]) if n_features is None else n_features
    if len(invalid_rows := np.flatnonzero(lengths != n_features)):
        row = invalid_rows[0]
        raise _make_length_error(n_features, first_row + row, lengths[row])
    child, start, stop = chunk.child, int(offsets[0]), int(offsets[-1])
    values = arrow.get_values(child, arrow.NUMERIC_DTYPES[child.format], start, stop)
    values.flags.writeable = False
    is_null = arrow.get_null_mask(child, start, stop)
    if is_null is not None and is_null.any():
        values = np.where(is_null, np.nan, values)
    return values.reshape(chunk.length, n_features)
