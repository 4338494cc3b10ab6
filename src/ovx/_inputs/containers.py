"""Detecting and converting third-party containers without importing their libraries.

Attributes are looked up on the class, because a pandas instance also exposes its
column names or index labels as attributes.
"""

import re
from collections.abc import Iterable, Mapping, Sized
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import materialize

_INDEXABLE_TYPES = list, tuple, np.ndarray, sp.spmatrix


def _has_attribute(data: Any, *names: str) -> bool:
    """Return whether the class of `data` has any of the attributes in `names`."""
    return _has_class_attribute(data.__class__, names)


@lru_cache  # `hasattr` on a class is slow for a missing attribute.
def _has_class_attribute(cls: type, names: tuple[str, ...]) -> bool:
    return any(hasattr(cls, name) for name in names)


@lru_cache
def _is_supported_type(cls: type) -> bool:
    """Return whether `cls` is from Python, NumPy, SciPy, pandas, polars or pyarrow."""
    if issubclass(cls, _INDEXABLE_TYPES):
        return True
    if hasattr(cls, "__dask_graph__"):  # Dask or xarray
        return False
    if hasattr(cls, "columns"):
        return any(hasattr(cls, name) for name in ("iloc", "to_series", "validate"))
    return hasattr(cls, "to_numpy") or hasattr(cls, "validate")


def is_frame(data: object) -> bool:
    """Return whether `data` is a data frame of any library, eager or lazy."""
    return _has_attribute(data, "columns")


def is_sized_frame(data: Any) -> bool:
    """Whether `data` is a data frame that is not lazy, and so has a shape."""
    return is_frame(data) and _has_attribute(data, "shape")


def _is_arrow_exporter(data: object) -> bool:
    return _has_attribute(data, "__arrow_c_stream__", "__arrow_c_array__")


def reject_unindexable(data: object, parameter_name: str) -> None:
    """Raise TypeError for a container whose items are not its rows.

    Iterating over a mapping yields its keys, and over a lazy frame its column names.
    """
    type_name = type(data).__name__
    if isinstance(data, Mapping) and not sp.issparse(data):  # DOK subclasses dict
        raise TypeError(
            f"{parameter_name} is a {type_name}, whose keys would be read as its rows. "
            "Select one of its values, or pass list(mapping.values()) or a data frame."
        )
    if is_frame(data) and not _has_attribute(data, "__array__", "__len__"):
        raise TypeError(
            f"{parameter_name} is a {type_name}, whose rows are not in memory. Collect "
            "the rows first, as with `.collect()` in polars or `.toPandas()` in Spark."
        )


def require_iterable(data: object, parameter_name: str) -> None:
    """Raise TypeError unless `data` is iterable, a sized sequence or Arrow data."""
    is_sequence = isinstance(data, Sized) and _has_attribute(data, "__getitem__")
    if not (isinstance(data, Iterable) or is_sequence or _is_arrow_exporter(data)):
        raise TypeError(
            f"{parameter_name} must be a list, an array, a column or another iterable "
            f"of rows, but is a {type(data).__name__}. Convert it to a list."
        )


def to_indexable(data: Any, parameter_name: str = "y") -> Any:
    """Return `data` in an in-memory container that can be read repeatedly.

    An unrecognized object, such as a generator, is returned unchanged.
    `parameter_name` is used in error messages.
    """
    if _is_supported_type(data.__class__):
        return data
    if _is_supported_type((data := materialize(data)).__class__):
        return data
    if _is_arrow_exporter(data) and find_spec("pyarrow"):
        return _to_pyarrow(data)
    reject_unindexable(data, parameter_name)
    if _has_attribute(data, "__array__"):
        return np.asarray(data)
    if is_frame(data):
        raise TypeError(
            f"{parameter_name} is a {type(data).__name__}, which is not a supported "
            "data frame type. Convert it to pandas, polars or Arrow."
        )
    return data


def to_indexable_table(data: Any, parameter_name: str = "y") -> Any:
    """Like `to_indexable`, but preserve an xarray's column coordinates of any type."""
    is_xarray = _has_attribute(data, "dims") and _has_attribute(data, "to_pandas")
    if is_xarray and data.ndim == 2 and data.dims[1] in data.indexes:
        return data.to_pandas()
    return to_indexable(data, parameter_name)


def _to_pyarrow(exporter: Any) -> Any:
    import pyarrow as pa

    is_stream = hasattr(exporter, "__arrow_c_stream__")
    column = pa.chunked_array(exporter) if is_stream else pa.array(exporter)
    return pa.table(column) if pa.types.is_struct(column.type) else column


def get_single_column(data: Any, parameter_name: str = "y") -> Any:
    """Return the only column of a data frame, and any other `data` unchanged."""
    if not is_frame(data):
        return data
    if len(data.columns) != 1:
        raise ValueError(
            f"{parameter_name} must have one column, but is a data frame with "
            f"{len(data.columns)}. Select the column to use."
        )
    if hasattr(data, "iloc"):
        return data.iloc[:, 0]
    return data.to_series() if hasattr(data, "to_series") else data.columns[0]


def get_arrow_source(data: Any) -> Any:
    """Return the object that exports the Arrow buffers of `data`, or None."""
    if _has_attribute(data, "factorize"):  # a pandas series, index or array
        data = getattr(data, "array", data)
    dtype = data.dtype if _has_attribute(data, "dtype") else None
    if getattr(dtype, "storage", None) == "pyarrow":
        data = data.__arrow_array__()
    if _has_attribute(data, "num_chunks"):  # pyarrow < 16 exports only single chunks.
        return data if all(map(_is_arrow_exporter, data.chunks[:1])) else None
    has_objects = type(dtype).__name__ == "Object"  # polars would export pointers
    return data if _is_arrow_exporter(data) and not has_objects else None


def to_python_objects(column: Any) -> Any:
    """Return an iterable over the elements of `column` as Python objects."""
    if _has_attribute(column, "validate"):  # pyarrow
        column.validate(full=True)
        rows = column.to_pylist()
        if _is_arrow_map(getattr(column, "type", None)):
            return [None if pairs is None else dict(pairs) for pairs in rows]
        return rows
    dtype = column.dtype if _has_attribute(column, "dtype") else None
    if _is_arrow_map(getattr(dtype, "pyarrow_dtype", None)):  # Arrow-backed pandas
        return to_python_objects(getattr(column, "array", column).__arrow_array__())
    if _has_attribute(column, "to_physical"):  # polars
        _reject_nanoseconds(column)
    if _has_attribute(column, "to_list"):
        return column.tolist() if _has_attribute(column, "tolist") else column.to_list()
    if _is_arrow_exporter(column):
        raise TypeError(f"Install pyarrow to read this {type(column).__name__}.")
    return column


def _is_arrow_map(arrow_type: object) -> bool:
    return hasattr(arrow_type, "keys_sorted")


def _reject_nanoseconds(series: Any) -> None:
    """Raise ValueError if polars would truncate times, and so merge distinct labels."""
    pattern = r"^(List\(|Array\()?(Time|Datetime\(time_unit='ns')"
    if re.search(pattern, str(series.dtype)):
        nanoseconds = series.to_physical().to_list()
        rows = nanoseconds if series.dtype.is_nested() else [nanoseconds]
        if any(value % 1000 for row in rows if row for value in row if value):
            raise ValueError(
                f"Labels with dtype={series.dtype} have nanoseconds, which Python's "
                "time types cannot represent. Cast them to strings or integers."
            )
