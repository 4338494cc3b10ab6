"""Converting numeric containers to kernel input, zero-copy if possible."""

from bisect import bisect
from collections.abc import Callable, Set, Sized
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from ovx._core import TILE_ROWS
from ovx._inputs.array import to_dense, validate_sparse
from ovx._inputs.batch import (
    KERNEL_DTYPES,
    MAX_CHUNK_ROWS,
    MAX_CONVERTED_VALUES,
    InputBatch,
    InputSignature,
    NumericInput,
    get_float_dtype,
)
from ovx._inputs.containers import is_sized_frame, to_indexable
from ovx._inputs.dataframe import (
    ColumnarSlice,
    get_column_views,
    get_matrix_view,
    is_pandas,
    is_polars,
)
from ovx._inputs.sparse_frame import SparseFrame, is_sparse_dtype
from ovx._inputs.vectors import get_vector_blocks, select_single_column
from ovx._kernels.dispatch import FLOAT64


def create_numeric_batch(
    X: Any, n_jobs: int | None = None, accepts_csr: bool = False
) -> InputBatch:
    """Return a numeric `InputBatch` of `X`, validated as in scikit-learn.

    With `accepts_csr`, a pandas frame of sparse columns is read as a CSR matrix.
    """
    if type(X) is list:
        with suppress(ValueError):  # `check_array` reports the cause below
            X = array if _is_kernel_array(array := np.asarray(X)) else X
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2:
        numeric = _read_array(X)
    elif sp.issparse(X):
        numeric = _read_sparse(X)
    elif is_sized_frame(X := _resolve_table(X)) and X.shape[1] != 1:
        numeric = _read_frame(X, accepts_csr)
    elif blocks := get_vector_blocks(select_single_column(X)):
        X, numeric = blocks[0], _read_blocks(blocks)  # All blocks share columns.
    elif is_sized_frame(X):
        numeric = _read_frame(X, accepts_csr)
    else:
        numeric = _read_array(X := np.asarray(_validate_array(X)))
    return InputBatch(X, numeric.n_rows, numeric, n_jobs)


def read_csr(X: Any) -> NumericInput:
    """Return a view of the CSR matrix `X`. The kernels check its indices."""
    data, indices = np.ascontiguousarray(X.data), np.ascontiguousarray(X.indices)
    indptr, (n_rows, n_features) = X.indptr, X.shape
    if len(indptr) != n_rows + 1 or indptr[0]:
        raise ValueError(
            f"The sparse matrix is malformed: `indptr` has {len(indptr)} entries for "
            f"{n_rows} rows, or does not start at 0."
        )
    return NumericInput(
        lambda start, stop: (data, indices, indptr[start : stop + 1]),
        n_rows,
        n_features,
        len(data),
        InputSignature.create(data.dtype, n_rows, is_sparse=True),
        X,
    )


def _is_kernel_array(X: np.ndarray) -> bool:
    return X.ndim == 2 and X.size > 0 and X.dtype in KERNEL_DTYPES and X.flags.aligned


def _resolve_table(X: Any) -> Any:
    """Return `X` in a supported container, with any column names that it has."""
    X = to_indexable(X, "X")
    if is_sized_frame(X):
        return X
    if hasattr(type(X), "to_physical") and hasattr(X.dtype, "fields"):  # polars
        return X.struct.unnest()
    is_array_like = isinstance(X, Sized) or X is None or np.isscalar(X)
    if isinstance(X, Set) or not is_array_like:
        raise TypeError(
            f"X is a {type(X).__name__}, not a 2D numeric array-like. Pass an array, "
            "a data frame or a list of rows."
        )
    return X


def _validate_array(X: Any, **options: Any) -> Any:
    return check_array(
        X, accept_sparse="csr", ensure_all_finite=False, input_name="X", **options
    )


def _read_array(X: np.ndarray) -> NumericInput:
    if not _is_kernel_array(X):
        return _convert_by_chunk(X.shape, X)
    n_rows, n_features = X.shape
    signature = InputSignature.create(X.dtype, n_rows)
    return NumericInput(
        lambda start, stop: X[start:stop],
        n_rows,
        n_features,
        X.size,
        signature,
        np.asarray(X),
    )


def _read_blocks(blocks: list[np.ndarray]) -> NumericInput:
    """Read vertically stacked matrices. Only a chunk that spans several is copied."""
    if len(blocks) == 1:
        return _read_array(blocks[0])
    offsets = [0, *accumulate(map(len, blocks))]

    def fetch_chunk(start: int, stop: int) -> np.ndarray:
        parts = [
            blocks[index][max(0, start - offsets[index]) : stop - offsets[index]]
            for index in range(bisect(offsets, start) - 1, bisect(offsets, stop - 1))
        ]
        return np.concatenate(parts) if parts[1:] else np.require(parts[0], None, "A")

    shape = offsets[-1], blocks[0].shape[1]
    return _create_copying_input(fetch_chunk, shape, blocks[0].dtype)


def _read_sparse(X: Any) -> NumericInput:
    if not (X.format == "csr" and X.ndim == 2 and min(X.shape)):
        X = _validate_array(validate_sparse(X))
    if X.data.dtype not in KERNEL_DTYPES:
        X = _validate_array(validate_sparse(X), dtype=FLOAT64)
    return read_csr(X)


def _read_frame(X: Any, accepts_csr: bool) -> NumericInput:
    n_rows, n_features = X.shape
    is_large, array = n_rows * n_features > MAX_CONVERTED_VALUES, None
    if is_large:
        array = get_matrix_view(X)
    elif is_pandas(X) or is_polars(X):
        array = X.to_numpy()
    if array is not None and _is_kernel_array(array):
        return _read_array(array)
    if is_pandas(X) and X.size and any(map(is_sparse_dtype, X.dtypes)):
        frame = SparseFrame.from_pandas(X)
        if accepts_csr and frame.is_csr_equivalent:
            return _read_sparse(frame.stored)
        return _create_copying_input(frame.densify_rows, X.shape, frame.stored.dtype)
    numeric = _convert_frame(X)
    # Slicing a frame runs Python code for each column, which column views avoid.
    columns = get_column_views(X) if is_large else ()
    if columns and all(_is_kernel_array(column[None]) for column in columns):
        fetch_chunk = partial(ColumnarSlice, columns)
        return numeric._replace(fetch_chunk=fetch_chunk, max_chunk_rows=MAX_CHUNK_ROWS)
    return numeric


def _convert_frame(X: Any) -> NumericInput:
    if not is_pandas(X):
        return _convert_by_chunk(X.shape, X, np.asarray)
    dtypes = set(X.dtypes)
    if dtypes <= KERNEL_DTYPES and X.size:
        dtype = np.result_type(*dtypes)
        return _convert_by_chunk(X.shape, X.iloc, lambda chunk: chunk.to_numpy(dtype))
    return _convert_by_chunk(X.shape, X.iloc)


def _convert_by_chunk(
    shape: tuple[int, ...], rows: Any, convert: Callable[[Any], Any] = _validate_array
) -> NumericInput:
    """Convert each chunk of `rows` when it is fetched, so that X is never copied."""
    dtype = _validate_array(convert(rows[:1])).dtype.newbyteorder("=")
    float_dtype = get_float_dtype(dtype)  # later integer chunks may contain nulls

    def fetch_chunk(start: int, stop: int) -> np.ndarray:
        return np.require(to_dense(convert(rows[start:stop])), float_dtype, "A")

    return _create_copying_input(
        fetch_chunk, shape, dtype if dtype in KERNEL_DTYPES else float_dtype
    )


def _create_copying_input(
    fetch_chunk: Callable[[int, int], np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> NumericInput:
    n_rows, n_features = shape
    return NumericInput(
        fetch_chunk,
        n_rows,
        n_features,
        n_rows * n_features,
        InputSignature.create(dtype, n_rows),
        max_chunk_rows=max(TILE_ROWS, MAX_CONVERTED_VALUES // n_features),
    )
