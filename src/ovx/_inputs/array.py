"""Materializing, validating, copying and building dense and sparse arrays."""

import copy
from collections.abc import Callable
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._kernels import labels as label_kernels
from ovx._utils.sklearn_compat import get_csr_class

_DLPACK_CPU = 1
_MAX_UNCHECKED_CSR_SIZE = 4096


def materialize(X: Any) -> Any:
    """Compute a Dask collection, and convert xarray and Array API input to NumPy.

    An xarray with column names becomes a pandas frame, and an Arrow record batch a
    table, because scikit-learn validates the column names of those types. Any other
    `X` is returned unchanged, including a GPU array, which is left to the base
    estimator.
    """
    convert = _get_converter(type(X))  # type: ignore[arg-type]
    return convert(X) if convert else X


@lru_cache(maxsize=64)
def _get_converter(cls: type) -> Callable[[Any], Any] | None:
    # Inspect the class: a data frame instance exposes its columns as attributes.
    if issubclass(cls, np.ndarray):
        return None
    if hasattr(cls, "dims") and hasattr(cls, "to_numpy"):
        return _convert_xarray
    if cls.__name__ == "RecordBatch" and cls.__module__.startswith("pyarrow"):
        return _convert_record_batch
    if hasattr(cls, "__dask_graph__"):
        return methodcaller("compute")
    if hasattr(cls, "__array_namespace__") and hasattr(cls, "__dlpack_device__"):
        return _convert_dlpack
    return None


def _convert_xarray(X: Any) -> Any:
    columns = X.indexes.get(X.dims[1]) if X.ndim == 2 else None
    has_names = (
        columns is not None and columns.inferred_type == "string" and columns.is_unique
    )
    return X.to_pandas() if has_names else X.to_numpy()


def _convert_record_batch(batch: Any) -> Any:
    import pyarrow as pa

    return pa.Table.from_batches([batch])


def _convert_dlpack(X: Any) -> Any:
    return np.from_dlpack(X) if X.__dlpack_device__()[0] == _DLPACK_CPU else X


def is_dask_array(X: object) -> bool:
    return type(X).__module__.startswith("dask.array")


def copy_input(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return np.array(X, order="K")
    return X.copy() if hasattr(X, "copy") else copy.copy(X)


def to_dense(X: Any, fill_value: Any = None) -> Any:
    """Convert a sparse `X` to an array, and return any other `X` unchanged.

    `fill_value`, a scalar or one value per column, replaces the implicit zeros of an
    `X` without duplicate entries.
    """
    if not sp.issparse(X):
        return X
    if fill_value is None:
        return X.toarray()
    entries, dense = X.tocoo(), np.full(X.shape, fill_value, X.dtype)
    dense[entries.row, entries.col] = entries.data
    return dense


def validate_sparse(X: Any) -> Any:
    """Return `X` unchanged, or raise ValueError if it is a malformed sparse matrix.

    SciPy does not validate index arrays, and accesses memory out of bounds if they
    are invalid.
    """
    if not sp.issparse(X):
        return X
    if X.format in ("csr", "csc", "bsr"):
        # `check_format` rebinds attributes, and skips `indptr` if its last entry is 0.
        copy.copy(X).check_format(full_check=True)
        if np.any(X.indptr[1:] < X.indptr[:-1]):
            raise ValueError(
                f"The sparse matrix has indptr={X.indptr}, which decreases."
            )
    elif X.format == "coo" and X.ndim == 2:
        sp.coo_array((X.data, (X.row, X.col)), shape=X.shape)
    return X


def is_noncanonical_sparse(X: object) -> bool:
    """Return whether `X` is a sparse matrix that SciPy or libsvm may sort in place."""
    return sp.issparse(X) and not getattr(X, "has_canonical_format", True)


def to_canonical_csr(X: Any) -> Any:
    """Return sparse `X` as valid CSR with contiguous arrays and sorted, unique indices.

    `X` is never modified: it is returned if already canonical, and copied otherwise.
    """
    # SciPy's `has_canonical_format` is cached, so it can be stale.
    if (
        X.format == "csr"
        and X.indices.dtype == X.indptr.dtype
        and len(X.data) == len(X.indices)
        and X.data.flags.c_contiguous
        and X.indices.flags.c_contiguous
        and X.indptr.flags.c_contiguous
        and label_kernels.is_canonical_csr(X.indices, X.indptr, *X.shape)
    ):
        return X
    X = validate_sparse(X).tocsr(copy=True)
    X.has_canonical_format = X.has_sorted_indices = False
    X.sum_duplicates()
    return X


def compute_indptr(row_lengths: np.ndarray) -> np.ndarray:
    indptr = np.zeros(len(row_lengths) + 1, np.int64)
    np.cumsum(row_lengths, out=indptr[1:])
    return indptr


def build_csr(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int
) -> Any:
    """Wrap arrays, which must be valid, in scikit-learn's configured CSR class."""
    cls, shape = get_csr_class(), (len(indptr) - 1, n_columns)
    is_small = max(len(indptr), len(data)) <= _MAX_UNCHECKED_CSR_SIZE
    is_int32 = n_columns < 2**31 and indices.dtype == indptr.dtype == np.int32
    if not (is_small and is_int32):
        return cls((data, indices, indptr), shape=shape)
    # Bypass SciPy's constructor, whose checks dominate the time for a small matrix.
    matrix = copy.copy(_get_empty_matrix(cls, shape))
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


@lru_cache(maxsize=64)
def _get_empty_matrix(cls: Any, shape: tuple[int, int]) -> Any:
    return cls(shape)


def drop_empty_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Return the columns of CSR `X` that have stored values, and their indices."""
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    used_columns = np.flatnonzero(is_used)
    if len(used_columns) in (0, X.shape[1]):
        return X, np.arange(X.shape[1])
    new_indices = np.empty(X.shape[1], X.indices.dtype)
    new_indices[used_columns] = np.arange(len(used_columns))
    shape = X.shape[0], len(used_columns)
    return type(X)((X.data, new_indices[X.indices], X.indptr), shape), used_columns
