"""Zero-copy NumPy views of data frames."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ColumnarSlice:
    """The rows from `start` to `stop` of a table that stores each column separately."""

    columns: tuple[np.ndarray, ...]
    start: int
    stop: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        rows = slice(self.start, self.stop)
        return np.array([column[rows] for column in self.columns], dtype).T


def is_pandas(frame: object) -> bool:
    return hasattr(type(frame), "iloc")


def is_polars(frame: object) -> bool:
    return hasattr(type(frame), "to_series")


def get_matrix_view(frame: Any) -> np.ndarray | None:
    """Return a 2-D view of `frame`, or None unless its columns share one buffer."""
    if is_polars(frame):
        with suppress(RuntimeError):
            return frame.to_numpy(allow_copy=False)
    elif is_pandas(frame) and _has_single_numpy_dtype(frame):
        first_row = frame.iloc[:1].to_numpy()
        if np.may_share_memory(first_row, frame.iloc[:, 0].to_numpy()):
            return frame.to_numpy()
    return None


def _has_single_numpy_dtype(frame: Any) -> bool:
    dtype, *other_dtypes = set(frame.dtypes)
    return isinstance(dtype, np.dtype) and not other_dtypes


def get_column_views(frame: Any) -> tuple[np.ndarray, ...]:
    """Return a view of each column, or `()` if any column would need a copy."""
    with suppress(RuntimeError, ValueError):  # zero-copy conversion failed
        if is_polars(frame):
            return tuple(series.to_numpy(allow_copy=False) for series in frame)
        if is_pandas(frame):
            return tuple(_get_pandas_view(series.array) for _, series in frame.items())
        if hasattr(type(frame), "column_names"):
            return tuple(map(_get_arrow_view, frame.columns))
    return ()


def _get_arrow_view(column: Any) -> np.ndarray:
    (chunk,) = getattr(column, "chunks", [column])
    return chunk.to_numpy(zero_copy_only=True)


def _get_pandas_view(values: Any) -> np.ndarray:
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return _get_arrow_view(values.__arrow_array__())
    if values.dtype.kind not in "biuf" or not hasattr(values.dtype, "numpy_dtype"):
        raise ValueError(f"A column with dtype={values.dtype} has no numeric view.")
    return values.to_numpy()  # copies a nullable column only if it has missing values
